import { rm } from 'node:fs/promises';
import { forEachSliced } from '../../shared/runtime/loops.js';
import type { LastCopy, Selection } from './detect/selection.js';
import { type Found, isUnchanged, type Listing } from './files/listing.js';
import type { CheckpointerOptions } from './options.js';
import { bytesOf, type PlannedPack, planPacks } from './pack/pack-plan.js';
import type { StoredFiles } from './pack/stored-state.js';
import type { Capture, Persist } from './pack/upload.js';

export interface SpooledCapture extends Capture {
  spool: string;
}

export type Spool = (plan: PlannedPack[]) => Promise<SpooledCapture>;

export function removeSpool(spool: string): Promise<void> {
  // What this misses goes with the attempt's folder.
  return rm(spool, { recursive: true, force: true }).catch(() => {});
}

/** What the next capture builds on: the last that was committed, one on its way, and at most one waiting behind it. */
export abstract class CaptureQueue<Current extends { capture: Capture } = { capture: Capture }> {
  /** The output as of the last commit, or as the script found it. */
  committed: Listing = new Map();
  savedAnything = false;
  /** The most that one upload has had to send. */
  largestUploadBytes = 0;
  /** Whether one of those uploads was of a save. */
  hasSeenSave = false;
  protected stored: StoredFiles;
  protected committedDoubt: number | undefined;
  protected current: Current | undefined;
  protected waiting: SpooledCapture | undefined;

  constructor(protected readonly options: CheckpointerOptions) {
    this.stored = options.restored?.stored ?? new Map();
    this.committedDoubt = options.restoredDoubt;
  }

  /** Plans a capture of `selection`, and takes what `spool` makes of that plan. */
  abstract add(selection: Selection, spool: Spool): Promise<void>;

  get isIdle(): boolean {
    return !this.current;
  }

  /** The next capture must be made even if nothing has changed here. */
  get owesCapture(): boolean {
    return false;
  }

  /** The output as of the newest capture that has not failed. */
  get captured(): Listing {
    return (this.waiting ?? this.current?.capture)?.listing ?? this.committed;
  }

  /** If the newest save may not be whole, the epoch that made it. A checkpoint with no new save inherits this. */
  get doubt(): number | undefined {
    const newest = this.waiting ?? this.current?.capture;
    return newest ? newest.doubt : this.committedDoubt;
  }

  /** The packs that a checkpoint of `selection` adds to the one on its way, or else to the last committed one. */
  plan({ listing, staysPut }: Pick<Selection, 'listing' | 'staysPut'>): Promise<PlannedPack[]> {
    return planPacks(listing, this.stored, this.current?.capture, staysPut);
  }

  /** The copy of a file that the next checkpoint can point to. Its hash is known once it has been stored. */
  readonly lastCopyOf = (path: string): LastCopy | undefined => {
    const stored = this.stored.get(path);
    const found = this.current ? this.current.capture.listing.get(path) : stored?.found;
    return found && { found, sha256: isUnchanged(stored?.found, found) ? stored?.sha256 : undefined };
  };

  /** What the next checkpoint of `listing` has to read from disk. */
  async unsentAmong(listing: Listing): Promise<Found[]> {
    const unsent: Found[] = [];
    await forEachSliced(listing.values(), (found) => {
      if (found.type === 'file' && !isUnchanged(this.lastCopyOf(found.path)?.found, found))
        unsent.push(found);
    });
    return unsent;
  }

  /** Every upload goes through this, so that a drain can tell how long the last one will take. */
  protected measured<T>(
    capture: Capture,
    persist: Persist,
    upload: (capture: Capture, persist: Persist) => Promise<T>,
  ): Promise<T> {
    this.largestUploadBytes = Math.max(this.largestUploadBytes, bytesOf(capture.sources));
    this.hasSeenSave ||= capture.newSave;
    return this.options.uplink?.measure(capture, persist, upload) ?? upload(capture, persist);
  }
}
