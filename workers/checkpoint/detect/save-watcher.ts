import { quoted } from '../../../shared/runtime/file-names.js';
import { forEachSliced } from '../../../shared/runtime/loops.js';
import type { OpenFile, ScriptProcess } from '../../process/script-process.js';
import type { Found, Listing } from '../files/listing.js';
import { changesBetween, isContent } from './changes.js';
import { FileRoles } from './file-roles.js';
import type { OutputFolder } from './output-folder.js';
import { CLOCK_TICK_MS, SaveRhythm, SETTLE_MS } from './save-rhythm.js';
import { describe, type UnfinishedFile } from './unfinished-files.js';

export type WatchedScript = Pick<ScriptProcess, 'filesOpenForWriting' | 'phase'>;

/** However short the interval, a save may stall this long. */
const LEAST_PATIENCE_MS = 5000;

/** Why a save seems to be under way. */
export interface Unsettled {
  why: string;
  /** The soonest that it could be over. */
  forMs: number;
  /** Since when an unfinished file has been as it is. */
  stuckSince?: number;
}

/** Follows what the script does to its output, and says whether a save is under way. */
export class SaveWatcher {
  readonly roles: FileRoles;
  /** How long something that only may be part of a save holds checkpoints up. */
  readonly patienceMs: number;
  listing: Listing;
  /** When a file of a save last changed, or was last seen unfinished. */
  changedAt = 0;
  /** A file of a save that is open, emptied or cut short. */
  beingSaved: UnfinishedFile | undefined;
  private listedAt = Date.now();
  private lastWritten = '';
  /** The longest that the output has been seen to rest since it last changed. */
  private restedMs = 0;
  private rhythm = new SaveRhythm();

  constructor(
    private readonly output: OutputFolder,
    initial: Listing,
    intervalMs: number,
    private readonly onWritten?: (written: Found[]) => Promise<void>,
  ) {
    this.listing = initial;
    this.patienceMs = Math.max(intervalMs, LEAST_PATIENCE_MS);
    this.roles = new FileRoles(output.path, initial, this.patienceMs);
  }

  get settleMs(): number {
    return this.rhythm.settleMsAfter(this.lastWritten, Date.now());
  }

  /** As of the last listing. */
  get unsettled(): Unsettled | undefined {
    const { beingSaved } = this;
    if (beingSaved) return { why: describe(beingSaved), forMs: this.settleMs, stuckSince: beingSaved.since };
    const settlesAt = this.changedAt + this.settleMs;
    if (this.listedAt >= settlesAt) return undefined;
    const why = `the output never rests long enough to be copied whole (${quoted(this.lastWritten)} changed last)`;
    return { why, forMs: settlesAt - Date.now() };
  }

  /** Lists the output again. `script` is null once it has ended. */
  async observe(script: WatchedScript | null, signal: AbortSignal, isThorough = false): Promise<void> {
    const { roles } = this;
    const startedAt = Date.now();
    const listing = await this.output.list(signal);
    const { written, removed } = await changesBetween(this.listing, listing);
    await this.onWritten?.(written);
    const lostSomething = removed.some(({ path }) => !roles.isBackground(path));
    const progressBefore = roles.progress.count;
    const askOpenFiles = async (): Promise<OpenFile[]> => (await script?.filesOpenForWriting()) ?? [];
    await roles.noteLook(listing, { written, removed }, askOpenFiles, isThorough || !script);
    // A file has turned out to be progress, and the pauses after it were taken for pauses between saves.
    if (roles.progress.count > progressBefore) [this.rhythm, this.restedMs] = [new SaveRhythm(), 0];

    let newest: Found | undefined;
    await forEachSliced(written, (found) => {
      if (!roles.isBackground(found.path) && (!newest || isLater(found, newest))) newest = found;
    });
    const now = Date.now();
    if (newest) {
      if (this.restedMs > 0) this.rhythm.recordPause(this.lastWritten, this.restedMs, now);
      this.restedMs = 0;
      this.lastWritten = newest.path;
      // It changed between the two listings, whatever a file server's clock says.
      this.changedAt = Math.min(now, Math.max(newest.ctimeMs, this.listedAt - CLOCK_TICK_MS));
    } else if (lostSomething) {
      this.restedMs = 0;
      this.changedAt = now;
    }
    // The rest begins when a file is closed, however long ago it was written.
    const wasOpen = this.beingSaved?.isOpen && !roles.isBackground(this.beingSaved.found.path);
    if (wasOpen) [this.changedAt, this.restedMs] = [Math.max(this.changedAt, startedAt), 0];
    [this.beingSaved] = roles.unfinishedWith('save');
    if (!this.beingSaved && this.lastWritten) {
      this.restedMs = Math.min(2 * SETTLE_MS, Math.max(this.restedMs, startedAt - this.changedAt));
    }
    this.listing = listing;
    this.listedAt = startedAt;
  }
}

/** Files count before folders, and ties are always broken the same way. */
function isLater(a: Found, b: Found): boolean {
  if (isContent(a) !== isContent(b)) return isContent(a);
  return a.ctimeMs === b.ctimeMs ? a.path > b.path : a.ctimeMs > b.ctimeMs;
}
