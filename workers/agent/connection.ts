import { fileURLToPath } from 'node:url';
import { requireSetting, type Settings } from '../../shared/config/settings.js';
import type { Backends } from '../../shared/records/job-records.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { connectRedis } from '../../shared/state/redis.js';
import { openStore } from '../../shared/storage/open-store.js';

export interface Connection extends Backends {
  /** Redis is reached through the API. */
  viaApi: boolean;
  /** The id of the token that the worker joined with. */
  joinedWith: string | null;
  /** What of it lies on this machine, and must stay out of the sandbox. */
  hiddenPaths: string[];
}

export async function connect(settings: Settings, log: Logger): Promise<Connection> {
  const [redisUrl, storeUrl] = [requireSetting(settings, 'redisUrl'), requireSetting(settings, 'storeUrl')];
  const store = await openStore(storeUrl, settings);
  const hiddenPaths = storeUrl.startsWith('file:') ? [fileURLToPath(storeUrl)] : [];
  return {
    redis: connectRedis(redisUrl, settings, log),
    store,
    viaApi: false,
    joinedWith: null,
    hiddenPaths,
  };
}
