import type { Found } from '../../checkpoint/files/listing.js';
import { readsShowIn, WatchedFile } from './read-watch.js';
import type { RestoredSave } from './restored-save.js';

/** A script may write its first save a moment before it reads the old one, as a backup or a test of the disk. */
const GRACE_MS = 2000;

export type Finding =
  { verdict: 'loaded' } | { verdict: 'started_over'; wrote: string } | { verdict: 'unknown'; why: string };

/** Tells from outside whether a script has loaded a restored save: by what it reads, and what it writes. */
export class FileEvidence {
  private files: WatchedFile[] = [];
  /** Why an unread save proves nothing. */
  private doubt: string | undefined;
  private newSave: { path: string; isRedone: boolean; at: number } | undefined;

  constructor(private readonly save: RestoredSave) {}

  /** Returns a finding if there will be none later. `scratchDir` is on the disk of `outputDir`. */
  async open(outputDir: string, scratchDir: string): Promise<Finding | undefined> {
    if (this.save.newest.length === 0)
      return { verdict: 'unknown', why: 'none of its files looks like a save' };
    if (!(await readsShowIn(scratchDir)))
      return { verdict: 'unknown', why: "this worker's disk does not record when a file is read" };
    for (const found of this.save.watched) this.files.push(await WatchedFile.open(outputDir, found));
    if (!this.save.isWatchedWhole) this.doubt = 'it has too many files that the script might load';
    return undefined;
  }

  async afterSetUp(): Promise<void> {
    for (const file of this.files) {
      if (await file.forgetReads()) this.doubt = 'the setup command read the save, and the script did not';
    }
  }

  noteWritten(written: Found[]): void {
    for (const found of written) {
      if (this.newSave?.isRedone) return;
      if (!this.save.couldBeNewSave(found)) continue;
      const isRedone = this.save.isRedoneBy(found.path);
      if (isRedone || !this.newSave) this.newSave = { path: found.path, isRedone, at: performance.now() };
    }
  }

  /** Undefined while it is too early to say. `unknown` may still turn into something better. */
  async weigh(scriptHasEnded: boolean): Promise<Finding | undefined> {
    await Promise.all(this.files.map((file) => file.update()));
    if (this.files.some(({ state, found }) => state === 'read' && this.save.isLoadedByReading(found)))
      return { verdict: 'loaded' };
    const { newSave } = this;
    if (!scriptHasEnded && !(newSave && performance.now() - newSave.at >= GRACE_MS)) return undefined;
    if (!newSave?.isRedone) {
      const since = newSave ? 'has saved under other names' : 'saved nothing';
      return { verdict: 'unknown', why: this.doubt ?? `the script did not read the save, but ${since}` };
    }
    const mayHoldState = ({ state, found }: WatchedFile): boolean =>
      state !== 'unread' && this.save.mayHoldState(found);
    const doubt = this.files.some(mayHoldState)
      ? 'the script read some of its files, but maybe not the save'
      : this.doubt;
    return doubt ? { verdict: 'unknown', why: doubt } : { verdict: 'started_over', wrote: newSave.path };
  }

  async close(): Promise<void> {
    await Promise.all(this.files.splice(0).map((file) => file.close()));
  }
}
