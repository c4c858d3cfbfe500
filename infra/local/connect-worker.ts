import { fileURLToPath } from 'node:url';
import { requireSetting, type Settings } from '../../shared/config/settings.js';
import { parseRedisUrl } from '../../shared/queues/redis-url.js';
import { UserError } from '../../shared/runtime/errors.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { bareHost, proxyFor } from '../../shared/runtime/proxies.js';
import { openExistingStore } from '../../shared/storage/open-store.js';
import type { Connection } from '../../workers/agent/start-worker.js';
import { ownStore } from '../../workers/link/store-access.js';

/** Every user of a machine can read a process's arguments, for as long as it runs. */
function hideFromProcessList(token: string): void {
  const args = process.argv.slice(2);
  const shown = args.map((arg) => (arg === token ? '*' : arg === `--token=${token}` ? '--token=*' : arg));
  if (shown.some((arg, index) => arg !== args[index])) process.title = ['baton', ...shown].join(' ');
}

function firstHopTo(apiUrl: string): string[] {
  const url = new URL(apiUrl);
  return [bareHost((proxyFor(url) ?? url).hostname)];
}

function hostsOfRedis(redisUrl: string): string[] {
  const options = parseRedisUrl(redisUrl);
  return (options.sentinels ?? [options]).flatMap(({ host }) => host ?? []);
}

/** Binds a worker to the protocol: in its own process if it has the two URLs, and otherwise over HTTP. */
export async function connectWorker(settings: Settings, log: Logger): Promise<Connection> {
  const { joinUrl, token, redisUrl, storeUrl, connectTimeoutMs } = settings;
  if (token) hideFromProcessList(token);
  if (!joinUrl && !redisUrl && !storeUrl)
    throw new UserError('Give --join URL --token TOKEN, or set BATON_REDIS_URL and BATON_STORE_URL.');
  // Each binding is loaded only by the workers that use it, which keeps their start short.
  const joined = joinUrl
    ? await (await import('../../workers/link/join-api.js')).joinApi(joinUrl, settings, log)
    : undefined;
  const headHosts = [...(joinUrl ? firstHopTo(joinUrl) : []), ...(redisUrl ? hostsOfRedis(redisUrl) : [])];
  if (joined && (joined.terms || !storeUrl)) {
    if (redisUrl && !storeUrl)
      log.warn('without BATON_STORE_URL, this worker uses the API and not BATON_REDIS_URL');
    const { link, storeAccess, terms } = joined;
    return { link, storeAccess, terms, hiddenPaths: [], headHosts };
  }

  const url = requireSetting(settings, 'storeUrl');
  const store = await openExistingStore(url, settings);
  const link =
    joined && !redisUrl
      ? joined.link
      : (await import('./in-process-link.js')).inProcessLink({
          ...{ redisUrl: requireSetting(settings, 'redisUrl'), tokenId: joined?.tokenId ?? null },
          ...{ store, settings, log },
        });
  const hiddenPaths = url.startsWith('file:') ? [fileURLToPath(url)] : [];
  return {
    link,
    storeAccess: ownStore(store, link, { timeoutMs: connectTimeoutMs, isJoined: link === joined?.link }),
    hiddenPaths,
    headHosts,
  };
}
