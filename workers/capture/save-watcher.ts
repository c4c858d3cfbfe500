import type { Found, Listing } from '../../shared/checkpoint/listing.js';
import { quoted } from '../../shared/checkpoint/names.js';
import { forEachSliced } from '../../shared/runtime/loops.js';
import type { ScriptProcess } from '../process/script-process.js';
import { changesBetween, isContent } from './changes.js';
import { FileRoles } from './file-roles.js';
import type { OutputFolder } from './output-folder.js';
import { CLOCK_TICK_MS, SaveRhythm, SETTLE_MS } from './save-rhythm.js';

export type WatchedScript = Pick<ScriptProcess, 'filesOpenForWriting'>;

/** Why a save seems to be under way. */
export interface Unsettled {
  why: string;
  /** The soonest that it could be over. */
  forMs: number;
}

/** Follows what the script does to its output, and says whether a save is under way. */
export class SaveWatcher {
  readonly roles: FileRoles;
  listing: Listing;
  /** When something other than a log last changed. */
  changedAt = 0;
  /** A file of a save that is open for writing. */
  beingSaved: Found | undefined;
  private listedAt = Date.now();
  private lastWritten = '';
  /** The longest that the output has been seen to rest since it last changed. */
  private restedMs = 0;
  private readonly rhythm = new SaveRhythm();

  constructor(
    private readonly output: OutputFolder,
    initial: Listing,
    intervalMs: number,
    private readonly onWritten?: (written: Found[]) => Promise<void>,
  ) {
    this.listing = initial;
    this.roles = new FileRoles(output.path, intervalMs);
  }

  get settleMs(): number {
    return this.rhythm.settleMsAfter(this.lastWritten, Date.now());
  }

  /** As of the last listing. */
  get unsettled(): Unsettled | undefined {
    if (this.beingSaved)
      return { why: `${quoted(this.beingSaved.path)} is open for writing`, forMs: this.settleMs };
    const settlesAt = this.changedAt + this.settleMs;
    if (this.listedAt >= settlesAt) return undefined;
    const why = `the output never rests long enough to be copied whole (${quoted(this.lastWritten)} changed last)`;
    return { why, forMs: settlesAt - Date.now() };
  }

  /** Lists the output again. `script` is null once it has ended. */
  async observe(script: WatchedScript | null, signal: AbortSignal, checkOpenFiles = false): Promise<void> {
    const startedAt = Date.now();
    const listing = await this.output.list(signal);
    const { written, removed } = await changesBetween(this.listing, listing);
    await this.onWritten?.(written);
    await this.roles.noteChanges(written, this.listing);
    // Reading the process tree costs more than listing a small folder, so a growing log alone does not cause it.
    if (checkOpenFiles || this.beingSaved || written.some(({ path }) => !this.roles.isLog(path))) {
      const openFiles = (await script?.filesOpenForWriting()) ?? [];
      this.beingSaved = await this.roles.noteOpenFiles(openFiles, listing, Date.now());
    }

    let newest: Found | undefined;
    await forEachSliced(written, (found) => {
      if (this.roles.isBackground(found.path)) return;
      if (!newest || isLater(found, newest)) newest = found;
    });
    const lostSomething = removed.some(({ path }) => !this.roles.isBackground(path));
    await forEachSliced(removed, ({ path }) => this.roles.forget(path));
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
