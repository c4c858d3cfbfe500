import type { AttemptOutcome } from '../../../shared/contracts/attempt-report.js';
import { HANDED_OFF } from '../../../shared/contracts/states.js';
import { HandOff } from './hand-off.js';

// Shares of BATON_DRAIN_SECONDS by which scripts must be gone, uploads are given up, attempts are abandoned, and the
// worker has signed off.
export const DRAIN = { script: 0.7, uploads: 0.9, attempts: 0.95, leaving: 0.98 };

/** The ways in which an attempt can be told to end early. */
export class Interruptions {
  isStopped = false;
  readonly handOff = new HandOff();
  private readonly timeUp = new AbortController();
  private readonly peerEnded = new AbortController();
  private onStop: ((why: string) => void) | undefined;

  /** The job was cancelled or timed out, and the value says which. A drain is never a stop, but a hand-off. */
  readonly stopped = new Promise<string>((resolve) => {
    this.onStop = resolve;
  });
  /** The time for handing off is up, so nothing more is uploaded. */
  readonly outOfTime: AbortSignal = this.timeUp.signal;
  /** Another member of the attempt has failed or is lost. */
  readonly endedByPeer: AbortSignal = this.peerEnded.signal;

  get outcomeOfHandOff(): AttemptOutcome {
    const late = this.outOfTime.aborted ? ', and ran out of time to upload' : '';
    return { kind: 'drained', reason: `${this.handOff.request?.reason ?? HANDED_OFF}${late}` };
  }

  stop(why: string): void {
    this.isStopped = true;
    this.onStop?.(why);
  }

  endForPeer(): void {
    this.peerEnded.abort(new Error('another node has ended the attempt'));
  }

  runOutOfTime(): void {
    this.timeUp.abort(new Error('the hand-off ran out of time'));
  }
}
