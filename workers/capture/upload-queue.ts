import { rm } from 'node:fs/promises';
import { isUnchanged, type Listing } from '../../shared/checkpoint/listing.js';
import type { UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';
import { checkpointIdOf } from '../../shared/contracts/ids.js';
import { messageOf, type Outage } from '../../shared/runtime/errors.js';
import { forEachSliced } from '../../shared/runtime/loops.js';
import type { CheckpointerOptions } from './options.js';
import { type PlannedPack, planPacks } from './pack-plan.js';
import type { Problems } from './problems.js';
import type { StoredFiles } from './stored-state.js';
import { type Capture, type Upload, uploadCapture } from './upload.js';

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
  private lastNumber = 0;
  private outages = 0;
  private current: { capture: SpooledCapture; abandon: AbortController } | undefined;
  private waiting: SpooledCapture | undefined;
  private working: Promise<void> = Promise.resolve();

  constructor(
    private readonly options: CheckpointerOptions,
    private readonly problems: Problems,
  ) {
    this.stored = options.restored?.stored ?? new Map();
  }

  get isIdle(): boolean {
    return !this.current;
  }

  /** The output as of the newest capture that has not failed. */
  get captured(): Listing {
    return (this.waiting ?? this.current?.capture)?.listing ?? this.committed;
  }

  /** Plans the next capture, and takes back the one that is waiting, which it is about to replace. */
  async replaceWaiting(
    listing: Listing,
    spool: (plan: PlannedPack[]) => Promise<SpooledCapture>,
  ): Promise<void> {
    const replaced = this.waiting;
    this.waiting = undefined;
    let next = replaced;
    try {
      next = await spool(await this.plan(listing));
      if (replaced) await removeSpool(replaced.spool);
    } finally {
      this.waiting = next;
      if (!this.current) this.working = this.work();
    }
  }

  /** The packs that a checkpoint of `listing` adds to the one on its way, or else to the last committed one. */
  plan(listing: Listing): Promise<PlannedPack[]> {
    return planPacks(listing, this.stored, this.current?.capture);
  }

  /** Gives up what a final checkpoint of `listing` would mostly have to store again. */
  async dropSupersededBy(listing: Listing): Promise<void> {
    const { current, waiting } = this;
    this.waiting = undefined;
    if (waiting) await removeSpool(waiting.spool);
    let balance = 0;
    await forEachSliced(current?.capture.sources ?? [], ({ files }) => {
      for (const file of files) balance += isUnchanged(file, listing.get(file.path)) ? file.size : -file.size;
    });
    if (balance < 0) current?.abandon.abort();
  }

  untilIdle(): Promise<void> {
    return this.working;
  }

  /** Uploads a capture that the caller will commit. */
  async uploadFinal(capture: Capture): Promise<UploadedCheckpoint> {
    return (await this.upload(capture, this.options.signal)).checkpoint;
  }

  private readonly noteOutage = ({ message }: Outage): void => {
    this.outages++;
    this.problems.set('upload', message);
  };

  private async upload(capture: Capture, signal: AbortSignal): Promise<Upload> {
    const { store, jobId, fence, outputDir, visibleOutputDir = outputDir } = this.options;
    const upload = await uploadCapture(capture, {
      store,
      jobId,
      id: checkpointIdOf(fence, ++this.lastNumber),
      outputPath: visibleOutputDir,
      parent: this.stored,
      signal,
      onOutage: this.noteOutage,
    });
    this.problems.set('upload', null);
    return upload;
  }

  private async work(): Promise<void> {
    while (this.waiting) {
      const capture = this.waiting;
      this.waiting = undefined;
      this.current = { capture, abandon: new AbortController() };
      await this.uploadAndCommit(
        capture,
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
      const { checkpoint, stored } = await this.upload(capture, signal);
      await this.options.commit(checkpoint, this.noteOutage);
      this.problems.set('upload', null);
      const metOutage = this.outages > outagesBefore;
      this.stored = stored;
      this.committed = capture.listing;
      this.savedAnything ||= checkpoint.new_save;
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
