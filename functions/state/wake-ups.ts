import type { AttemptId } from '../../shared/contracts/attempt-report.js';
import type { ChannelRequest } from '../../shared/contracts/channel.js';
import { duplicateRedis, type Redis, reachRedis } from '../../shared/queues/redis.js';

type Listener = (wakeUp: string) => void;

/** Says only that the worker's queue has a message. Any other wake-up, except a channel's, asks for a heartbeat. */
export const ASSIGNED = 'assigned';

function workerChannel(workerId: string): string {
  return `baton:worker:${workerId}`;
}

export async function tellAssigned(redis: Redis, workerId: string): Promise<void> {
  await redis.publish(workerChannel(workerId), ASSIGNED).catch(() => {});
}

/** A user has opened a channel to an attempt, which this process of the worker was given. */
export interface OpenedChannel extends AttemptId {
  channel_id: string;
  incarnation: string;
  opened_by: string | null;
  request: ChannelRequest;
}

const CHANNEL_OPENED = 'channel ';

/** False if nothing listens for the worker. */
export async function tellOfChannel(redis: Redis, workerId: string, wakeUp: OpenedChannel): Promise<boolean> {
  const text = CHANNEL_OPENED + JSON.stringify(wakeUp);
  return (await reachRedis(redis, () => redis.publish(workerChannel(workerId), text))) > 0;
}

export function openedChannelIn(wakeUp: string): OpenedChannel | undefined {
  try {
    return wakeUp.startsWith(CHANNEL_OPENED) ? JSON.parse(wakeUp.slice(CHANNEL_OPENED.length)) : undefined;
  } catch {
    return undefined;
  }
}

const PING_MS = 5000;

/**
 * Tells listeners that a job or worker may have changed, over one connection however many listen.
 * A wake-up can be lost, so listeners also look by themselves now and then.
 */
export class WakeUps {
  private readonly subscriber: Redis;
  private readonly listeners = new Map<string, Set<Listener>>();
  private readonly pinger: NodeJS.Timeout;

  constructor(redis: Redis) {
    this.subscriber = duplicateRedis(redis, { autoResubscribe: false });
    this.subscriber.on('message', (channel: string, wakeUp: string) => this.notify(channel, wakeUp));
    this.subscriber.on('ready', () => {
      for (const [channel, listeners] of this.listeners) this.subscribe(channel, listeners);
    });
    // A subscriber sends nothing, so only a ping finds out that its link is dead.
    this.pinger = setInterval(() => this.subscriber.ping().catch(() => {}), PING_MS);
  }

  /** The wake-up is the job's state, or empty. Returns the function that stops listening. */
  onJob(jobId: string, listener: Listener): () => Promise<void> {
    return this.listen(`baton:job:${jobId}`, listener);
  }

  /** A record with the attempt's outcome has reached the store. If it `isCurrent`, Redis has that very state. */
  onRecord(fence: string, listener: (isCurrent: boolean) => void): () => Promise<void> {
    return this.listen(`baton:recorded:${fence}`, (wakeUp) => wakeUp && listener(wakeUp === 'current'));
  }

  /** For the worker itself, or the control plane that it has joined. Redis takes this subscription as the sign that its process is alive. */
  onWorker(workerId: string, listener: Listener): () => Promise<void> {
    return this.listen(workerChannel(workerId), listener);
  }

  close(): void {
    clearInterval(this.pinger);
    this.subscriber.disconnect();
  }

  private listen(channel: string, listener: Listener): () => Promise<void> {
    const listeners = this.listeners.get(channel) ?? new Set();
    this.subscribe(channel, [listener]);
    this.listeners.set(channel, listeners.add(listener));
    return async () => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      this.listeners.delete(channel);
      await this.subscriber.unsubscribe(channel).catch(() => {});
    };
  }

  // Listeners hear of a new subscription too: anything may have happened before it.
  private subscribe(channel: string, listeners: Iterable<Listener>): void {
    this.subscriber.subscribe(channel).then(
      () => this.notify(channel, '', listeners),
      () => {},
    );
  }

  private notify(channel: string, wakeUp: string, only?: Iterable<Listener>): void {
    const listeners = this.listeners.get(channel);
    for (const listener of only ?? listeners ?? []) if (listeners?.has(listener)) listener(wakeUp);
  }
}
