import { duplicateRedis, type Redis } from '../../shared/queues/redis.js';

type Listener = () => void;

const PING_MS = 5000;

/**
 * Tells listeners that a job or worker may have changed, over one connection however many listen.
 * A notice can be lost, so listeners also look by themselves now and then.
 */
export class Notices {
  private readonly subscriber: Redis;
  private readonly listeners = new Map<string, Set<Listener>>();
  private readonly pinger: NodeJS.Timeout;

  constructor(redis: Redis) {
    this.subscriber = duplicateRedis(redis, { autoResubscribe: false });
    this.subscriber.on('message', (channel: string) => this.notify(channel));
    this.subscriber.on('ready', () => {
      for (const channel of this.listeners.keys()) this.subscribe(channel);
    });
    // A subscriber sends nothing, so only a ping finds out that its link is dead.
    this.pinger = setInterval(() => this.subscriber.ping().catch(() => {}), PING_MS);
  }

  /** Returns the function that stops listening. */
  onJob(jobId: string, listener: Listener): () => void {
    return this.listen(`baton:job:${jobId}`, listener);
  }

  /** For the worker itself. Redis takes this subscription as the sign that its process is alive. */
  onWorker(workerId: string, listener: Listener): () => void {
    return this.listen(`baton:worker:${workerId}`, listener);
  }

  close(): void {
    clearInterval(this.pinger);
    this.subscriber.disconnect();
  }

  private listen(channel: string, listener: Listener): () => void {
    const listeners = this.listeners.get(channel) ?? new Set();
    if (listeners.size === 0) this.subscribe(channel);
    this.listeners.set(channel, listeners.add(listener));
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      this.listeners.delete(channel);
      this.subscriber.unsubscribe(channel).catch(() => {});
    };
  }

  // Listeners hear of a new subscription too: anything may have happened before it.
  private subscribe(channel: string): void {
    this.subscriber.subscribe(channel).then(
      () => this.notify(channel),
      () => {},
    );
  }

  private notify(channel: string): void {
    for (const listener of this.listeners.get(channel) ?? []) listener();
  }
}
