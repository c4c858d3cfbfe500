import { type Heartbeat, type HeartbeatNews, sendHeartbeat } from '../../functions/state/fleet/heartbeat.js';
import type { WorkerProfile } from '../../shared/contracts/worker.js';
import type { Redis } from '../../shared/queues/redis.js';
import { messageOf, Outage } from '../../shared/runtime/errors.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { Doorbell } from '../../shared/runtime/waiting.js';

interface Subject {
  describe(): Omit<Heartbeat, 'sequence' | 'profile'> & { profile: WorkerProfile };
  hear(news: HeartbeatNews, sent: Heartbeat): void;
  /** A later process has taken the worker's id. */
  replaced(): void;
}

/** Sends heartbeats on a connection of their own, so that they never wait behind a log or a checkpoint. */
export class Heartbeats {
  private readonly bell = new Doorbell();
  private readonly stopped = new AbortController();
  private readonly awaitingNext: ((heard: boolean) => void)[] = [];
  private sequence = 0;
  private knownProfile = '';

  constructor(
    private readonly redis: Redis,
    private readonly subject: Subject,
    private readonly log: Logger,
  ) {
    redis.on('ready', this.bell.ring);
  }

  readonly beat = this.bell.ring;

  /** Sends one now, and tells whether Redis answered it. */
  beatAndWait(): Promise<boolean> {
    this.beat();
    return new Promise((resolve) => this.awaitingNext.push(resolve));
  }

  async keepBeating(intervalMs: number): Promise<void> {
    while (!this.stopped.signal.aborted) {
      const [started, awaiting] = [performance.now(), this.awaitingNext.splice(0)];
      const heard = await this.beatOnce();
      for (const resolve of awaiting) resolve(heard);
      const leftMs = started + intervalMs - performance.now();
      // An outage ends for the whole fleet at once, which would otherwise beat in step from then on.
      await this.bell.wait(heard && leftMs > 0 ? leftMs : Math.random() * intervalMs, this.stopped.signal);
    }
    for (const resolve of this.awaitingNext.splice(0)) resolve(false);
  }

  stop(): void {
    this.stopped.abort();
  }

  private async beatOnce(): Promise<boolean> {
    const { profile, ...rest } = this.subject.describe();
    const profileText = JSON.stringify(profile);
    const heartbeat = {
      ...rest,
      sequence: ++this.sequence,
      profile: profileText === this.knownProfile ? undefined : profile,
    };
    try {
      const reply = await sendHeartbeat(this.redis, heartbeat);
      if (reply.status === 'replaced') this.subject.replaced();
      if (reply.status !== 'done') return false;
      this.knownProfile = reply.needs_profile ? '' : profileText;
      if (reply.needs_profile) this.beat();
      this.subject.hear(reply, heartbeat);
      return true;
    } catch (error) {
      // Redis may come back with an older profile.
      this.knownProfile = '';
      if (!(error instanceof Outage)) this.log.error({ cause: messageOf(error) }, 'a heartbeat failed');
      return false;
    }
  }
}
