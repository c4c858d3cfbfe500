import type { AttemptFacts } from '../../shared/contracts/attempt-report.js';
import { SILENCE_WARNING } from '../../shared/contracts/states.js';
import { formatDuration } from '../../shared/runtime/units.js';
import type { Found } from '../checkpoint/files/listing.js';

const TIMES_LONGER_THAN_EVER = 5;
/** A script that has yet to say anything may be importing, compiling or loading its data. */
const TIMES_LONGER_AT_START = 10;
/** Trackers write these from a thread of their own, also while the training hangs. */
const WRITTEN_BY_TRACKER = /(^|\/)(wandb|metrics\/system)\//;

/** How long a script has neither printed nor written to its output, and how that compares with its past. */
export class Silence {
  /** Only time in which the script was free to speak. */
  ms = 0;
  lastOutputAt: number | undefined;
  private longestMs = 0;
  private hasBegun = false;

  constructor(
    /** The longest silence that ended in output, in the job's earlier attempts. */
    private readonly longestEarlierMs: number,
    private readonly leastForWarningMs: number,
  ) {}

  /** What the set-up printed does not count. */
  begin(): void {
    this.hasBegun = true;
  }

  add(ms: number): void {
    this.ms += ms;
  }

  noteOutput(at = Date.now()): void {
    if (!this.hasBegun) return;
    this.lastOutputAt = Math.max(at, this.lastOutputAt ?? 0);
    this.longestMs = Math.max(this.longestMs, this.ms);
    this.ms = 0;
  }

  noteWritten(written: Found[]): void {
    const own = written.filter(({ path, type }) => type === 'file' && !WRITTEN_BY_TRACKER.test(path));
    const newest = own.reduce((latest, { ctimeMs }) => Math.max(latest, ctimeMs), 0);
    if (own.length > 0) this.noteOutput(Math.min(newest, Date.now()));
  }

  /** It stays the same for as long as one silence lasts. */
  get warning(): string | undefined {
    const everMs = Math.max(this.longestMs, this.longestEarlierMs);
    const hasSpoken = this.lastOutputAt !== undefined;
    const leastMs = this.leastForWarningMs * (hasSpoken ? 1 : TIMES_LONGER_AT_START);
    const unusualMs = Math.max(leastMs, TIMES_LONGER_THAN_EVER * everMs);
    if (this.ms < unusualMs) return undefined;
    const past = hasSpoken
      ? `and was never silent for more than ${formatDuration(Math.max(1000, everMs))} before`
      : 'ever since its script started';
    return `${SILENCE_WARNING} over ${formatDuration(unusualMs)}, ${past}. Its script may be hanging.`;
  }

  get facts(): Pick<AttemptFacts, 'output_ms_ago' | 'longest_silence_ms'> {
    const { lastOutputAt } = this;
    return {
      output_ms_ago: lastOutputAt && Math.max(0, Math.round(Date.now() - lastOutputAt)),
      longest_silence_ms: Math.round(this.longestMs),
    };
  }
}
