import { rm } from 'node:fs/promises';
import type { UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';
import { checkpointIdOf } from '../../shared/contracts/ids.js';
import { messageOf, type Outage } from '../../shared/runtime/errors.js';
import { forEachSliced } from '../../shared/runtime/loops.js';
import { outlastOutage } from '../../shared/runtime/waiting.js';
import type { LastCopy, Selection } from './detect/selection.js';
import { type Found, isUnchanged, type Listing } from './files/listing.js';
import type { CheckpointerOptions } from './options.js';
import { bytesOf, type PlannedPack, planPacks } from './pack/pack-plan.js';
import type { StoredFiles } from './pack/stored-state.js';
import { type Capture, type Persist, type Upload, uploadCapture } from './pack/upload.js';
import { UploadMeter } from './pack/upload-meter.js';
import type { Problems } from './problems.js';

const RETRY_MS = 10_000;

export interface SpooledCapture extends Capture {
  spool: string;
}

export function removeSpool(spool: string): Promise<void> {
  // What this misses goes with the attempt's folder.
  return rm(spool, { recursive: true, force: true }).catch(() => {});
}

/** Uploads and commits captures in order: one on its way, and at most one waiting behind it. */
export class UploadQueue {
  /** The output as of the last commit, or as the script found it. */
  committed: Listing = new Map();
  savedAnything = false;
  /** On the clock of `performance.now()`: the end of the rest that the last upload has earned. */
  restsUntil = 0;
  private stored: StoredFiles;
  private committedDoubt: number | undefined;
  private lastNumber = 0;
  private outages = 0;
  private current: { capture: SpooledCapture; meter: UploadMeter; abandon: AbortController } | undefined;
  private waiting: SpooledCapture | undefined;
  private working: Promise<void> = Promise.resolve();

  constructor(
    private readonly options: CheckpointerOptions,
    private readonly problems: Problems,
  ) {
    this.stored = options.restored?.stored ?? new Map();
    this.committedDoubt = options.restoredDoubt;
  }

  get isIdle(): boolean {
    return !this.current;
  }

  /** The output as of the newest capture that has not failed. */
  get captured(): Listing {
    return (this.waiting ?? this.current?.capture)?.listing ?? this.committed;
  }

  /** What a checkpoint with no new save takes over from the one before. */
  get doubt(): number | undefined {
    const newest = this.waiting ?? this.current?.capture;
    return newest ? newest.doubt : this.committedDoubt;
  }

  /** Plans the next capture, and takes back the one that is waiting, which it is about to replace. */
  async replaceWaiting(
    selection: Selection,
    spool: (plan: PlannedPack[]) => Promise<SpooledCapture>,
  ): Promise<void> {
    const replaced = this.waiting;
    this.waiting = undefined;
    let next = replaced;
    try {
      next = await spool(await this.plan(selection));
      if (replaced) await removeSpool(replaced.spool);
    } finally {
      this.waiting = next;
      if (!this.current) this.working = this.work();
    }
  }

  /** The packs that a checkpoint of `selection` adds to the one on its way, or else to the last committed one. */
  plan({ listing, staysPut }: Selection): Promise<PlannedPack[]> {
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

  /** Gives up what a final checkpoint of `listing` would mostly store again, unless that would lose both. */
  async makeWayFor(listing: Listing, leftMs: number): Promise<void> {
    const finalBytes = bytesOf(await planPacks(listing, this.stored));
    const { current, waiting } = this;
    if (!current) return;
    const { capture, meter, abandon } = current;
    const bytesInTime = meter.bytesIn(leftMs);
    if (waiting && (finalBytes <= bytesInTime || finalBytes <= bytesOf(waiting.sources))) {
      this.waiting = undefined;
      await removeSpool(waiting.spool);
    }
    const addedBytes = bytesOf(await planPacks(listing, this.stored, capture));
    const isSuperseded = finalBytes - addedBytes < bytesOf(capture.sources) / 2;
    const unsentBytes = bytesOf(capture.sources) - meter.bytes;
    const onlyFinalFits = finalBytes <= bytesInTime && unsentBytes + addedBytes > bytesInTime;
    const cannotHarm = leftMs === Number.POSITIVE_INFINITY || finalBytes <= unsentBytes;
    if (isSuperseded && !this.waiting && (cannotHarm || onlyFinalFits)) abandon.abort();
  }

  untilIdle(): Promise<void> {
    return this.working;
  }

  /** Uploads a capture that the caller will commit. */
  async uploadFinal(capture: Capture, persist = this.waitOutOutages): Promise<UploadedCheckpoint> {
    return (await this.upload(capture, this.options.signal, persist)).checkpoint;
  }

  private readonly waitOutOutages: Persist = (write, signal) => outlastOutage(write, signal, this.noteOutage);

  private readonly noteOutage = ({ message }: Outage): void => {
    this.outages++;
    this.problems.set('upload', message);
  };

  private async upload(capture: Capture, signal: AbortSignal, persist: Persist): Promise<Upload> {
    const { store, jobId, fence, outputDir, visibleOutputDir = outputDir } = this.options;
    const upload = await uploadCapture(capture, {
      store,
      jobId,
      id: checkpointIdOf(fence, ++this.lastNumber),
      outputPath: visibleOutputDir,
      parent: this.stored,
      signal,
      persist,
    });
    this.problems.set('upload', null);
    return upload;
  }

  private async work(): Promise<void> {
    while (this.waiting) {
      const capture = this.waiting;
      this.waiting = undefined;
      const meter = new UploadMeter();
      this.current = { capture, meter, abandon: new AbortController() };
      await this.uploadAndCommit(
        { ...capture, sources: capture.sources.map((source) => meter.counting(source)) },
        AbortSignal.any([this.options.signal, this.current.abandon.signal]),
      );
      await removeSpool(capture.spool);
    }
    this.current = undefined;
  }

  private async uploadAndCommit(capture: Capture, signal: AbortSignal): Promise<void> {
    const intervalMs = this.options.spec.checkpoint_interval_seconds * 1000;
    const outagesBefore = this.outages;
    try {
      const { checkpoint, stored } = await this.upload(capture, signal, this.waitOutOutages);
      await this.options.commit(checkpoint, this.noteOutage);
      this.problems.set('upload', null);
      const metOutage = this.outages > outagesBefore;
      this.stored = stored;
      this.committed = capture.listing;
      this.savedAnything ||= capture.save !== undefined;
      this.committedDoubt = capture.doubt;
      if (capture.save) this.options.onSave?.(capture.save, 'committed');
      // After an outage there is catching up to do, and its length says nothing about the cost of a checkpoint.
      this.restsUntil =
        performance.now() + (metOutage ? 0 : Math.min(4 * checkpoint.duration_ms, intervalMs));
    } catch (error) {
      if (signal.aborted) return;
      this.problems.set('upload', messageOf(error));
      this.restsUntil = performance.now() + Math.min(RETRY_MS, intervalMs);
    }
  }
}
