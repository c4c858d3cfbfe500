import type { Dispatcher } from 'undici';
import type { NetworkSettings } from '../../../shared/config/settings.js';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import type { Probe } from '../../../shared/protocol/transfers.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import type { Logger } from '../../../shared/runtime/logger.js';
import { pause, unlessAborted } from '../../../shared/runtime/waiting.js';
import { requestPresigned, S3Fault, shortBodyOf } from './presigned.js';
import { granted, type TransferContext } from './transfer-context.js';

/** A firewall may drop packets without a word. Transfers then begin through the API, while the probe goes on. */
const PROBE_WAIT_MS = 2000;
/** With the default connect time-out, a minute. */
const TIMEOUTS_BETWEEN_PROBES = 12;
/** A proxy or a bucket's policy may let the probe through, and no real transfer. */
const MOST_DOUBTS = 3;

/**
 * Whether this worker can reach the control plane's bucket. Its address may mean another server here, such as one on
 * this machine's own loopback, so nothing is sent to it before a probe has given the right answer.
 */
export class S3Reach {
  /** Known once `isReachable` has answered. */
  isStoreS3 = false;
  private verdict: boolean | undefined;
  private nextProbeAt = 0;
  private probing: Promise<void> | undefined;
  private doubts = 0;
  private logged: boolean | undefined;

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly settings: NetworkSettings,
    private readonly log: Logger,
  ) {}

  /** Throws if the control plane or its store is away, which says nothing of this worker's way to S3. */
  async isReachable(context: TransferContext, signal: AbortSignal): Promise<boolean> {
    if (this.verdict === undefined) await this.findOut(context, signal);
    else if (!this.verdict && performance.now() > this.nextProbeAt) {
      this.putOffProbe();
      // Not with the transfer's signal, since the transfer may be over first.
      this.findOut(context, new AbortController().signal).catch(() => {});
    }
    return this.verdict ?? false;
  }

  /** A request to S3 has failed. The next one probes again. */
  doubt(): void {
    if (!this.verdict) return;
    this.verdict = undefined;
    this.doubts++;
  }

  noteSuccess(): void {
    this.doubts = 0;
  }

  private async findOut({ link, task }: TransferContext, signal: AbortSignal): Promise<void> {
    const { probe } = await granted(link.grantProbe({ task }, signal));
    this.isStoreS3 = probe !== null;
    if (!probe) return this.settle(false);
    if (this.verdict === undefined && this.doubts >= MOST_DOUBTS)
      return this.settle(false, 'its transfers keep failing');
    if (this.verdict) return;
    this.probing ??= this.probeBriefly(probe).finally(() => {
      this.probing = undefined;
    });
    await unlessAborted(this.probing, signal);
  }

  private async probeBriefly(probe: Probe): Promise<void> {
    const signal = AbortSignal.timeout(this.settings.connectTimeoutMs);
    // Twice, since the first may be sent on a connection that has just been cut.
    const answered = this.fetch(probe, signal)
      .catch(() => this.fetch(probe, signal))
      .then(
        () => this.settle(true),
        (error) => this.settle(false, messageOf(error)),
      );
    const waiting = new AbortController();
    await Promise.race([answered, pause(PROBE_WAIT_MS, waiting.signal)]);
    waiting.abort();
    if (this.verdict === undefined) this.settle(false);
  }

  private async fetch({ url, sha256 }: Probe, signal: AbortSignal): Promise<void> {
    const response = await requestPresigned(url, { method: 'GET', signal, dispatcher: this.dispatcher }, 200);
    if (sha256Hex(await shortBodyOf(response)) !== sha256)
      throw new S3Fault(url, 'is another server from here');
  }

  private settle(isReachable: boolean, cause?: string): void {
    this.verdict = isReachable;
    this.putOffProbe();
    if (this.logged === isReachable || !(isReachable || cause)) return;
    this.logged = isReachable;
    if (isReachable) this.log.info('transfers go straight to S3');
    else this.log.info({ cause }, 'S3 cannot be reached from here, so transfers go through the API');
  }

  private putOffProbe(): void {
    this.nextProbeAt = performance.now() + TIMEOUTS_BETWEEN_PROBES * this.settings.connectTimeoutMs;
  }
}
