import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { isLoopback } from '../../functions/host/browser-guard.js';
import { startControlPlane } from '../../functions/host/control-plane.js';
import type { Settings } from '../../shared/config/settings.js';
import { messageOf, UserError } from '../../shared/runtime/errors.js';
import { lockFile } from '../../shared/runtime/file-lock.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { defaultDataFolder } from '../../shared/runtime/user-folders.js';
import { allowedGpus } from '../../workers/hardware/gpus.js';
import { NvidiaSmi } from '../../workers/hardware/nvidia-smi.js';
import { addressesOf } from './addresses.js';
import { startEmbeddedRedis } from './embedded-redis.js';
import { adminTokenFile, keptAdminToken, keptJoinToken } from './kept-tokens.js';
import { type LocalWorker, startLocalWorker, type WorkerOffer } from './local-workers.js';
import { findTool } from './tools/find-tool.js';
import { REDIS } from './tools/tool.js';

/** What `baton up` reports to a program that started it. */
export interface StackAddress {
  url: string;
  workers: { id: string; pid: number }[];
}

export interface Stack extends StackAddress {
  dataDir: string;
  /** Where other machines reach it. */
  publicUrl: string;
  /** Set if it listens beyond loopback. */
  joinToken: string | undefined;
  /** Set if it keeps the admin token itself. */
  adminTokenFile: string | undefined;
  stop(): Promise<void>;
}

interface StackOptions {
  settings: Settings;
  offer: WorkerOffer;
  log: Logger;
  announce(message: string): void;
}

/** Holds the data folder until this process ends. The lock file says who has it. */
async function claim(dataDir: string): Promise<(url: string) => Promise<void>> {
  await mkdir(dataDir, { recursive: true, mode: 0o700 });
  const path = join(dataDir, 'up.lock');
  if (!(await lockFile(path, 500))) {
    const holder = await readFile(path, 'utf8');
    throw new UserError(
      `Baton is already running on ${dataDir} (${holder.trim()}). Use that one, or give another --data-dir.`,
    );
  }
  await writeFile(path, `process ${process.pid}\n`);
  return (url) => writeFile(path, `process ${process.pid}, ${url}\n`);
}

async function gpusToDivide({ stallTimeoutMs }: Settings): Promise<number[]> {
  const readings = await new NvidiaSmi(process.env, stallTimeoutMs, new AbortController().signal)
    .read()
    .catch((error) => {
      throw new UserError(
        `Cannot divide the GPUs among the workers: nvidia-smi: ${messageOf(error)}. Give --gpus, or --gpus none.`,
      );
    });
  return allowedGpus(readings ?? [], undefined, process.env.CUDA_VISIBLE_DEVICES).map(({ index }) => index);
}

async function startWorkers({ settings, offer, log }: StackOptions, dataDir: string): Promise<LocalWorker[]> {
  const count = settings.localWorkers;
  const workDir = resolve(settings.workDir ?? join(dataDir, 'workers'));
  await mkdir(workDir, { recursive: true, mode: 0o700 });
  const gpus = offer.gpus ?? (count > 1 ? await gpusToDivide(settings) : undefined);
  return Array.from({ length: count }, (_, index) => {
    // Neighbouring GPUs stay together, as they tend to share the faster link.
    const edge = (at: number): number => Math.ceil((at * (gpus?.length ?? 0)) / count);
    const share = {
      ...offer,
      gpus: gpus?.slice(edge(index), edge(index + 1)),
      hiddenPaths: [...offer.hiddenPaths, dataDir],
    };
    return startLocalWorker(`local-${index + 1}`, { settings, offer: share, workDir, log });
  });
}

/** Redis, a directory store, the control plane and workers, all on one data folder. */
export async function startStack(options: StackOptions): Promise<Stack> {
  const { log, announce } = options;
  const dataDir = resolve(options.settings.dataDir ?? defaultDataFolder());
  const recordUrl = await claim(dataDir);
  const program = await findTool(REDIS, { toolsDir: options.settings.toolsDir, announce });

  // Parts stop in reverse order: workers need the control plane and Redis to hand their jobs off.
  const stops: (() => Promise<unknown>)[] = [];
  async function stop(): Promise<void> {
    for (const stopPart of stops.splice(0).reverse()) await stopPart();
  }
  try {
    const redis = await startEmbeddedRedis(program, join(dataDir, 'redis'), log);
    stops.push(redis.stop);
    const storeDir = join(dataDir, 'store');
    await mkdir(storeDir, { recursive: true, mode: 0o700 });
    const isPublic = !isLoopback(options.settings.host);
    const keepsAdminToken = isPublic && !options.settings.adminToken;
    const adminToken = keepsAdminToken ? await keptAdminToken(dataDir) : options.settings.adminToken;
    const settings = {
      ...options.settings,
      adminToken,
      redisUrl: redis.url,
      storeUrl: pathToFileURL(storeDir).href,
    };
    const plane = await startControlPlane({ settings, log });
    stops.push(() => plane.close());
    const { url, publicUrl } = await addressesOf(plane.url as string, settings.tlsCertFile);
    await recordUrl(url);
    const workers = await startWorkers({ ...options, settings }, dataDir);
    stops.push(() => Promise.all(workers.map((worker) => worker.drain())));
    await Promise.all(workers.map((worker) => worker.ready));
    return {
      url,
      publicUrl,
      dataDir,
      joinToken: isPublic ? await keptJoinToken(dataDir, storeDir) : undefined,
      adminTokenFile: keepsAdminToken ? adminTokenFile(dataDir) : undefined,
      workers: workers.map(({ id, pid }) => ({ id, pid })),
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
