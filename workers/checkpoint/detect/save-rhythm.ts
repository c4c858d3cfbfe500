import { partPlayedBy } from './series.js';

export const SETTLE_MS = 2000;
/** File times advance in ticks of up to 10 ms, and a second write within a tick leaves no trace. */
export const CLOCK_TICK_MS = 12;
const PAUSES_REMEMBERED = 32;
const STEADY_SAVES = 8;

interface Pause {
  after: string;
  ms: number;
  endedAt: number;
}

/**
 * Learns how long a script pauses after each file. One that saves so often that it is never quiet for
 * SETTLE_MS is settled sooner, but only after the file that ends its saves: the one followed by the longest pause.
 */
export class SaveRhythm {
  private readonly pauses: Pause[] = [];
  private firstPauseAt: number | undefined;

  recordPause(lastWritten: string, ms: number, now: number): void {
    this.firstPauseAt ??= now - ms;
    this.pauses.push({ after: partPlayedBy(lastWritten), ms, endedAt: now });
    if (this.pauses.length > PAUSES_REMEMBERED) this.pauses.shift();
  }

  settleMsAfter(lastWritten: string, now: number): number {
    const role = partPlayedBy(lastWritten);
    const own = this.pausesAfter(role);
    const twoSavesAgo = own.at(-2);
    if (!twoSavesAgo || now - (this.firstPauseAt ?? now) < SETTLE_MS) return SETTLE_MS;
    const rivals = this.pauses.filter(({ endedAt }) => endedAt >= twoSavesAgo.endedAt);
    const longestUsual = Math.max(...rivals.map(({ after }) => this.usualMsAfter(after)));
    if (this.usualMsAfter(role) < 0.75 * longestUsual) return SETTLE_MS;
    const longest = Math.max(...own.slice(-8).map(({ ms }) => ms));
    const share = this.isSteady(role, longest) ? 0.2 : 0.6;
    return Math.min(SETTLE_MS, Math.max(CLOCK_TICK_MS, share * longest));
  }

  /** Frequent saves in a row have all ended with this file, and none has paused on the way. */
  private isSteady(role: string, longest: number): boolean {
    const recent = this.pauses.slice(-STEADY_SAVES);
    const areAlike = recent.every(({ after, ms }) => after === role && ms >= 0.75 * longest);
    return recent.length === STEADY_SAVES && areAlike && longest < 1.5 * SETTLE_MS;
  }

  private pausesAfter(role: string): Pause[] {
    return this.pauses.filter(({ after }) => after === role);
  }

  /** The median, so that one hiccup in the middle of a save teaches nothing. */
  private usualMsAfter(role: string): number {
    const lengths = this.pausesAfter(role).map(({ ms }) => ms);
    return lengths.sort((a, b) => a - b)[(lengths.length - 1) >> 1] ?? 0;
  }
}
