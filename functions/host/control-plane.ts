import { setMaxListeners } from 'node:events';
import { requireSetting, type Settings } from '../../shared/config/settings.js';
import { QueueEvents } from '../../shared/queues/events.js';
import { connectRedis, untilConnected } from '../../shared/queues/redis.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { pause } from '../../shared/runtime/waiting.js';
import { openStore } from '../../shared/storage/open-store.js';
import type { Deps } from '../deps.js';
import { readPoolsFile } from '../pools/pools-file.js';
import { announceStore } from '../state/records/store-identity.js';
import { WakeUps } from '../state/wake-ups.js';
import { createApp } from './app.js';
import { startConsumers } from './consumers.js';
import { checkMayListen, type Listening, listen } from './http-server.js';
import { promptStore } from './prompt-store.js';
import { Ticker } from './ticker.js';
import { openTunnel } from './tunnels.js';

interface ControlPlaneOptions {
  settings: Settings;
  only?: 'api' | 'handlers';
  log: Logger;
}

export interface ControlPlane {
  /** Null when it runs only the handlers. */
  url: string | null;
  close(): Promise<void>;
}

/** Starts even while Redis or the store is away: /ready tells when both are there. */
export async function startControlPlane({ settings, only, log }: ControlPlaneOptions): Promise<ControlPlane> {
  const parts = { api: only !== 'handlers', handlers: only !== 'api' };
  if (parts.api) checkMayListen(settings);
  const pools = parts.handlers && settings.poolsFile ? await readPoolsFile(settings.poolsFile) : undefined;
  const redisUrl = requireSetting(settings, 'redisUrl');
  const store = await openStore(requireSetting(settings, 'storeUrl'), settings);
  const redis = connectRedis(redisUrl, settings, log);
  const events = new QueueEvents(redis, log);
  const wakeUps = new WakeUps(redis);
  const closing = new AbortController();
  // Every running command of a pool listens to it.
  setMaxListeners(0, closing.signal);
  const deps: Deps = { redis, store, events, wakeUps, settings, log, pools, closing: closing.signal };
  const ticker = new Ticker(deps, events, parts);
  const consumers = parts.handlers ? startConsumers(deps) : [];
  let http: Listening | undefined;

  async function close(): Promise<void> {
    closing.abort();
    await http?.close();
    ticker.stop();
    await Promise.all(consumers.map((consumer) => consumer.close()));
    wakeUps.close();
    redis.disconnect();
    store.close();
  }

  try {
    const patience = AbortSignal.timeout(settings.connectTimeoutMs);
    await untilConnected(redis, patience);
    // If this fails, the rebuild or the next sweep does it.
    const announced = (): Promise<unknown> => announceStore(deps).catch(() => {});
    await Promise.race([ticker.start().then(announced), pause(settings.connectTimeoutMs, patience)]);
    if (parts.api) {
      const apiDeps = { ...deps, store: promptStore(store, settings.connectTimeoutMs) };
      const app = createApp(apiDeps, events);
      http = await listen(app, (request, socket) => openTunnel(request, socket, apiDeps), settings);
    }
  } catch (error) {
    await close();
    throw error;
  }
  log.info({ url: http?.url, ...parts }, 'the control plane has started');
  return { url: http?.url ?? null, close };
}
