import { Redis, type RedisOptions } from 'ioredis';
import type { NetworkSettings } from '../config/settings.js';
import { tlsFaultOf } from '../runtime/authorities.js';
import { messageOf, Outage } from '../runtime/errors.js';
import type { Logger } from '../runtime/logger.js';
import { jittered, pause } from '../runtime/waiting.js';
import { isDenial, RedisDenied } from './redis-acl.js';
import { parseRedisUrl } from './redis-url.js';

export type { Redis };

// Replies that say "not now" rather than "never".
const PASSING_REFUSAL =
  /^(?:ERR .*?)?\b(LOADING|READONLY|BUSY|OOM|MISCONF|MASTERDOWN|NOREPLICAS|NOAUTH|WRONGPASS)\b/;
const BLOCKING_READ_MS = 5000;

const lastFailure = new WeakMap<Redis, string>();

/** Commands that are given together leave in one write. Redis then wakes once for them, and syncs its file once. */
class GatheringRedis extends Redis {
  constructor(options: RedisOptions) {
    super(options as RedisOptions & { replyMapping?: never });
  }

  override sendCommand(...args: Parameters<Redis['sendCommand']>): unknown {
    const { stream } = this;
    if (this.status === 'ready' && stream.writableCorked === 0) {
      stream.cork();
      process.nextTick(() => stream.uncork());
    }
    return super.sendCommand(...args);
  }
}

function reconnectDelay(tries: number): number {
  return jittered(Math.min(tries * 50, 400));
}

/** A connection whose commands fail at once while Redis is away, and within the connect timeout if it is frozen. */
export function connectRedis(
  url: string,
  settings: NetworkSettings,
  log: Logger,
  overrides: RedisOptions = {},
): Redis {
  const redis = new GatheringRedis({
    ...parseRedisUrl(url),
    connectTimeout: settings.connectTimeoutMs,
    commandTimeout: settings.connectTimeoutMs,
    socketTimeout: settings.connectTimeoutMs,
    sentinelCommandTimeout: settings.connectTimeoutMs,
    keepAlive: settings.keepaliveMs || (null as never),
    enableOfflineQueue: false,
    maxRetriesPerRequest: 0,
    disconnectTimeout: 100,
    retryStrategy: reconnectDelay,
    sentinelRetryStrategy: reconnectDelay,
    // A master that was demoted keeps its connections open.
    reconnectOnError: (error) => error.message.includes('READONLY'),
    ...overrides,
  });
  redis.on('error', (error) => {
    const cause = tlsFaultOf(error) ?? messageOf(error);
    if (!lastFailure.has(redis)) log.warn({ cause }, 'Redis is unreachable; retrying');
    lastFailure.set(redis, cause);
  });
  redis.on('ready', () => {
    if (lastFailure.delete(redis)) log.info('Redis is back');
  });
  return redis;
}

/** A second connection like the first. Only the first reports outages in the log. */
export function duplicateRedis(redis: Redis, overrides: RedisOptions = {}): Redis {
  return new GatheringRedis({ ...redis.options, ...overrides }).on('error', () => {});
}

/** For a BullMQ Worker, which blocks on reads and stops consuming for good if a command times out. */
export function duplicateForConsuming(redis: Redis): Redis {
  return duplicateRedis(redis, {
    commandTimeout: undefined,
    socketTimeout: BLOCKING_READ_MS + (redis.options.socketTimeout ?? 0),
    enableOfflineQueue: true,
    maxRetriesPerRequest: null,
  }).setMaxListeners(0);
}

/** Resolves once the connection is usable, or the signal aborts. */
export async function untilConnected(redis: Redis, signal?: AbortSignal): Promise<void> {
  while (redis.status !== 'ready' && redis.status !== 'end' && !signal?.aborted) await pause(10, signal);
}

/** Runs commands, and turns every failure that may pass into an Outage. */
export async function reachRedis<T>(redis: Redis, commands: () => Promise<T>): Promise<T> {
  try {
    return await commands();
  } catch (error) {
    const refused = (error as Error).name === 'ReplyError';
    if (refused && isDenial(error)) throw new RedisDenied(error);
    if (refused && !PASSING_REFUSAL.test(messageOf(error))) throw error;
    const cause =
      refused || redis.status === 'ready' ? messageOf(error) : (lastFailure.get(redis) ?? 'not connected');
    throw new Outage(`Redis is unavailable (${cause})`);
  }
}
