import { fileURLToPath } from 'node:url';
import type { Backends } from '../../functions/state/records/job-records.js';
import { JoinLink } from '../../shared/client/join-link.js';
import { requireSetting, type Settings } from '../../shared/config/settings.js';
import { connectRedis } from '../../shared/queues/redis.js';
import { UserError } from '../../shared/runtime/errors.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { ApiStore } from '../../shared/storage/api-store.js';
import { openExistingStore } from '../../shared/storage/open-store.js';
import { hideFromProcessList, join } from './join.js';
import { connectRedisThrough } from './redis-tunnel.js';

export interface Connection extends Backends {
  /** Redis is reached through the API. */
  viaApi: boolean;
  /** The id of the token that the worker joined with. */
  joinedWith: string | null;
  /** What of it lies on this machine, and must stay out of the sandbox. */
  hiddenPaths: string[];
  /** Aborts, with the reason to show, when that token is revoked. */
  dismissed: AbortSignal;
}

/** Redis and the store: directly where the worker has their URL, and otherwise through the API that it joins. */
export async function connect(settings: Settings, log: Logger): Promise<Connection> {
  const { joinUrl, token, redisUrl, storeUrl } = settings;
  if (token) hideFromProcessList(token);
  if (!joinUrl && !redisUrl && !storeUrl)
    throw new UserError('Give --join URL --token TOKEN, or set BATON_REDIS_URL and BATON_STORE_URL.');
  const link = joinUrl ? new JoinLink(joinUrl, token, settings) : undefined;
  const joined = link && (await join(link, log));
  const store =
    link && !storeUrl
      ? new ApiStore(link)
      : await openExistingStore(requireSetting(settings, 'storeUrl'), settings);
  const redis =
    link && !redisUrl
      ? connectRedisThrough(link, log)
      : connectRedis(requireSetting(settings, 'redisUrl'), settings, log);
  return {
    redis,
    store,
    viaApi: !redisUrl,
    joinedWith: joined?.token_id ?? null,
    hiddenPaths: storeUrl?.startsWith('file:') ? [fileURLToPath(storeUrl)] : [],
    dismissed: link?.revoked ?? new AbortController().signal,
  };
}
