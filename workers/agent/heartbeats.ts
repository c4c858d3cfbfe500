import type { ControlLink } from '../../shared/protocol/control-link.js';
import type { Heartbeat, News, Offer } from '../../shared/protocol/heartbeat.js';
import { codeOf, messageOf, Outage } from '../../shared/runtime/errors.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { Doorbell } from '../../shared/runtime/waiting.js';

interface Subject {
  describe(): Omit<Heartbeat, 'sequence'> & { offer: Offer };
  hear(news: News, sent: Heartbeat): void;
  /** A later process has taken the worker's id. */
  replaced(): void;
  /** The control plane does not know the worker's token. */
  refused(): void;
}

/** Sends one heartbeat at a time: at each interval, and sooner when there is something to tell or to hear. */
export class Heartbeats {
  private readonly bell = new Doorbell();
  private readonly stopped = new AbortController();
  private readonly awaitingNext: ((heard: boolean) => void)[] = [];
  private sequence = 0;
  private knownOffer = '';
  /** How many times longer than its own interval the control plane has asked this worker to wait. */
  slowdown = 1;

  constructor(
    private readonly link: ControlLink,
    private readonly subject: Subject,
    private readonly log: Logger,
  ) {}

  readonly beat = this.bell.ring;

  /** Sends one now, and tells whether it was answered. */
  beatAndWait(): Promise<boolean> {
    if (this.stopped.signal.aborted) return Promise.resolve(false);
    this.beat();
    return new Promise((resolve) => this.awaitingNext.push(resolve));
  }

  async keepBeating(intervalMs: number): Promise<void> {
    while (!this.stopped.signal.aborted) {
      const [started, awaiting] = [performance.now(), this.awaitingNext.splice(0)];
      const heard = await this.beatOnce();
      for (const resolve of awaiting) resolve(heard);
      const leftMs = started + intervalMs * this.slowdown - performance.now();
      const retryMs = intervalMs * Math.max(1, this.slowdown / 2);
      // An outage ends for the whole fleet at once, which would otherwise beat in step from then on.
      await this.bell.wait(heard && leftMs > 0 ? leftMs : Math.random() * retryMs, this.stopped.signal);
    }
    for (const resolve of this.awaitingNext.splice(0)) resolve(false);
  }

  stop(): void {
    this.stopped.abort();
  }

  private async beatOnce(): Promise<boolean> {
    const { offer, ...rest } = this.subject.describe();
    const offerText = JSON.stringify(offer);
    const heartbeat = {
      ...rest,
      sequence: ++this.sequence,
      offer: offerText === this.knownOffer ? undefined : offer,
    };
    try {
      const reply = await this.link.heartbeat(heartbeat);
      if (reply.status === 'replaced') this.subject.replaced();
      if (reply.status !== 'done') return false;
      this.knownOffer = reply.needs_offer ? '' : offerText;
      this.slowdown = reply.interval_ms / heartbeat.interval_ms;
      if (reply.needs_offer) this.beat();
      this.subject.hear(reply, heartbeat);
      return true;
    } catch (error) {
      // Redis may come back with an older offer.
      this.knownOffer = '';
      if (codeOf(error) === 'unauthorized') this.subject.refused();
      if (!(error instanceof Outage)) this.log.error({ cause: messageOf(error) }, 'a heartbeat failed');
      return false;
    }
  }
}
