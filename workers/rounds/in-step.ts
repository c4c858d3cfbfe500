import { SETTLE_MS } from '../checkpoint/detect/save-rhythm.js';
import type { SaveBeat } from './save-beats.js';

/** How long a member of which nothing is known gets to show that it has a part in the first save. */
export const FIRST_SAVE_PATIENCE_MS = 5000;
/** A member that has no part in this many saves in a row has stopped saving. */
const SAVES_SAT_OUT = 2;

interface Member {
  beat: SaveBeat;
  /** Its count of saves when all writers were last known to be at the same one. */
  evenAt: number;
  isWriter: boolean;
}

/** Judges whether the members' folders, each of them at rest, hold the same save. Times are on one clock of the caller's. */
export class InStep {
  private readonly members: Member[];
  private firstSaveAt: number | undefined;
  private unevenSince: number | undefined;

  /** `knownWriters` are the ranks that had a part in the save that was restored, if it was made by as many. */
  constructor(
    size: number,
    private readonly knownWriters: number[] | undefined,
  ) {
    this.members = Array.from({ length: size }, (_, rank) => ({
      beat: { saves: 0, begunMsAgo: 0, gapMs: undefined },
      evenAt: 0,
      isWriter: knownWriters?.includes(rank) ?? false,
    }));
  }

  get writers(): number[] {
    return this.members.flatMap(({ isWriter }, rank) => (isWriter ? [rank] : []));
  }

  /** Call it with every look, also while a save is under way. */
  note(beats: SaveBeat[], now: number): void {
    const hadSaved = this.firstSaveAt !== undefined;
    let hasLateWriter = false;
    for (const [rank, member] of this.members.entries()) {
      member.beat = beats[rank] ?? member.beat;
      if (member.beat.saves === member.evenAt) continue;
      this.firstSaveAt ??= now;
      hasLateWriter ||= !member.isWriter && hadSaved && this.isEven(member);
      member.isWriter = true;
    }
    // What a new writer begins with is taken for its part of the save that the others have made.
    if (hasLateWriter || this.behind().length === 0) this.noteEven();
    else if (!this.isEven()) this.unevenSince ??= now;
  }

  /** The script has vouched for all folders. */
  noteEven(): void {
    for (const member of this.members) member.evenAt = member.beat.saves;
    this.unevenSince = undefined;
  }

  /** A member that seems not to have made the save that others have. `isLast` if no script will write again. */
  laggard(now: number, isLast = false): number | undefined {
    const { firstSaveAt, members } = this;
    if (firstSaveAt === undefined) return undefined;
    const unknown = members.findIndex(({ beat }) => beat.saves === 0);
    const mayYetJoin = !this.knownWriters && !isLast && now - firstSaveAt < FIRST_SAVE_PATIENCE_MS;
    if (mayYetJoin && unknown >= 0) return unknown;
    this.excuseThoseWhoStopped(now);

    const writers = members.filter(({ isWriter }) => isWriter);
    const ages = writers.map(({ beat }) => (beat.saves > 0 ? beat.begunMsAgo : Number.POSITIVE_INFINITY));
    const spreadMs = Math.max(...ages) - Math.min(...ages);
    const gapMs = Math.max(0, ...writers.flatMap(({ beat }) => beat.gapMs ?? [])) || Number.POSITIVE_INFINITY;
    if (
      writers.length < 2 ||
      (spreadMs < Math.min(SETTLE_MS, gapMs / 2) && gapMs < Number.POSITIVE_INFINITY)
    ) {
      this.noteEven();
      return undefined;
    }
    // Saves that come so quickly are not all seen, so their counts prove nothing.
    if (gapMs >= 2 * SETTLE_MS && this.isEven()) return undefined;
    return members.indexOf(
      this.behind().find(() => !this.isEven()) ?? (writers[ages.indexOf(Math.max(...ages))] as Member),
    );
  }

  private isEven(except?: Member): boolean {
    return this.members.every((member) => member === except || member.beat.saves === member.evenAt);
  }

  private behind(): Member[] {
    return this.members.filter(({ isWriter, beat, evenAt }) => isWriter && beat.saves === evenAt);
  }

  private excuseThoseWhoStopped(now: number): void {
    const haveGoneOn = this.members.some(({ beat, evenAt }) => beat.saves - evenAt >= SAVES_SAT_OUT);
    if (!haveGoneOn || now - (this.unevenSince ?? now) < FIRST_SAVE_PATIENCE_MS) return;
    for (const member of this.behind()) member.isWriter = false;
    this.noteEven();
  }
}
