import type { QueueEvents } from '../../shared/queues/events.js';
import { messageOf, Outage } from '../../shared/runtime/errors.js';
import { Doorbell } from '../../shared/runtime/waiting.js';
import type { Deps } from '../deps.js';
import { rebuild } from '../rebuild/rebuild.js';
import { redisFaults } from '../state/redis-health.js';
import { type Parts, tick, tickPeriodMs } from '../state/upkeep/tick.js';
import { ClockWatch } from './clock-watch.js';

// The shortest pause between ticks, as a share of their period, however close together the deadlines fall.
const LEAST_PAUSE_SHARE = 0.1;

/** Ticks, raises the events that are due, and starts a rebuild when Redis may have lost data. */
export class Ticker {
  private readonly stopped = new AbortController();
  private readonly bell = new Doorbell();
  private readonly clockWatch: ClockWatch;
  private rebuilding: Promise<unknown> | undefined;
  private scheduleAt = 0;
  private lastComplaint: string | undefined;

  constructor(
    private readonly deps: Deps,
    private readonly queues: Pick<QueueEvents, 'scheduleSweeps'>,
    private readonly parts: Parts,
  ) {
    this.clockWatch = new ClockWatch(deps);
  }

  /** Resolves after the first tick, and the rebuild that it may start. */
  async start(): Promise<void> {
    this.deps.redis.on('ready', this.bell.ring);
    void this.keepTicking(await this.tickOnce());
    await this.rebuilding;
  }

  stop(): void {
    this.stopped.abort();
  }

  private async keepTicking(firstPauseMs: number): Promise<void> {
    for (let pauseMs = firstPauseMs; ; pauseMs = await this.tickOnce()) {
      await this.bell.wait(pauseMs, this.stopped.signal);
      if (this.stopped.signal.aborted) return;
    }
  }

  /** Returns how long to pause. */
  private async tickOnce(): Promise<number> {
    const { redis, events, settings } = this.deps;
    const periodMs = tickPeriodMs(settings);
    try {
      const askedAt = performance.now();
      const { phase, due, next_ms, clock } = await tick(redis, settings, this.parts);
      await this.clockWatch.observe(clock, askedAt);
      if (phase === 'lost') this.scheduleAt = 0;
      if (phase !== 'ready') this.rebuilding ??= this.rebuild(phase === 'lost');
      await Promise.all(due.map((task) => (task === 'dispatch' ? events.dispatch() : events.sweep(task))));
      if (this.deps.pools && phase === 'ready') await events.sweep('pools');
      if (this.parts.handlers && performance.now() >= this.scheduleAt) {
        await this.queues.scheduleSweeps(settings.sweepMs);
        this.scheduleAt = performance.now() + settings.sweepMs;
      }
      // A sweep that was just raised sets new deadlines, which this tick could not see.
      return Math.max(
        periodMs * LEAST_PAUSE_SHARE,
        due.includes('stale-recovery') ? Math.min(next_ms, periodMs / 4) : next_ms,
      );
    } catch (error) {
      if (!(error instanceof Outage)) this.complain('the tick failed', error);
      return periodMs;
    }
  }

  private async rebuild(isNewRedis: boolean): Promise<void> {
    try {
      const faults = isNewRedis ? await redisFaults(this.deps.redis) : [];
      for (const { problem, remedy } of faults) this.deps.log.warn({ remedy }, problem);
      await rebuild(this.deps);
    } catch (error) {
      this.complain('Redis could not be checked against the store; trying again', error);
    } finally {
      this.rebuilding = undefined;
    }
  }

  private complain(what: string, error: unknown): void {
    const cause = messageOf(error);
    if (cause !== this.lastComplaint && !this.stopped.signal.aborted) this.deps.log.warn({ cause }, what);
    this.lastComplaint = cause;
  }
}
