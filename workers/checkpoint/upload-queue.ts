import type { UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';
import { checkpointIdOf } from '../../shared/contracts/ids.js';
import { messageOf, type Outage } from '../../shared/runtime/errors.js';
import { outlastOutage } from '../../shared/runtime/waiting.js';
import { CaptureQueue, removeSpool, type Spool } from './capture-queue.js';
import type { Selection } from './detect/selection.js';
import type { Listing } from './files/listing.js';
import type { GrownLogs, LogsOrder } from './grown-logs.js';
import { LogRefresher, type Refresh } from './log-refresher.js';
import type { CheckpointerOptions } from './options.js';
import type { Pacing } from './pacing.js';
import { bytesOf, planPacks } from './pack/pack-plan.js';
import {
  type Capture,
  type Persist,
  tryOnce,
  type Upload,
  type UploadOptions,
  uploadCapture,
} from './pack/upload.js';
import { UploadMeter } from './pack/upload-meter.js';
import { withLogs } from './pack/with-logs.js';
import type { Problems } from './problems.js';

/** Uploads and commits captures in order, as soon as they come. */
export class UploadQueue extends CaptureQueue<{
  capture: Capture;
  meter: UploadMeter;
  abandon: AbortController;
}> {
  private refresher: LogRefresher | undefined;
  private lastNumber = 0;
  private outages = 0;
  private working: Promise<void> = Promise.resolve();

  constructor(
    options: CheckpointerOptions,
    private readonly problems: Problems,
    private readonly pacing: Pacing,
  ) {
    super(options);
  }

  /** Takes back the capture that is waiting, which this one is about to replace. */
  async add(selection: Selection, spool: Spool): Promise<void> {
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

  /**
   * Drops the pending uploads that a final checkpoint of `listing` would mostly replace. One stays if the final
   * checkpoint might not arrive within `leftMs`, since both would then be lost.
   */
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

  /** Refreshes the logs between checkpoints, until the signal aborts. */
  async refreshLogs(logs: GrownLogs, ending: AbortSignal): Promise<void> {
    this.refresher = new LogRefresher(this.options, {
      isIdle: () => this.isIdle,
      nextCheckpointId: () => this.nextCheckpointId(),
      areLogsDue: (lastId) => logs.areDue(lastId),
      storeRefresh: (order, signal) => this.storeRefresh(logs, order, signal),
    });
    await this.refresher.run(ending);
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

  private get place(): Pick<UploadOptions, 'store' | 'jobId' | 'outputPath'> {
    const { store, jobId, outputDir, visibleOutputDir = outputDir } = this.options;
    return { store, jobId, outputPath: visibleOutputDir };
  }

  private nextCheckpointId(): string {
    return checkpointIdOf(this.options.fence, ++this.lastNumber);
  }

  private async storeRefresh(grown: GrownLogs, order: LogsOrder, signal: AbortSignal): Promise<Refresh> {
    const { committed, stored } = this;
    const { logs, uploadedBytes } = await grown.store(order, signal);
    const { listing, files } = await withLogs(committed, stored, logs);
    const { checkpoint, manifestBytes } = await uploadCapture(
      { listing, sources: [], resumable: false, newSave: false, warnings: [], spoolMs: 0 },
      { ...this.place, id: order.checkpointId, parent: files, signal, persist: tryOnce },
    );
    const { format, bytes } = checkpoint;
    return { format, files: checkpoint.files, bytes, packBytes: uploadedBytes, manifestBytes };
  }

  private async upload(capture: Capture, signal: AbortSignal, persist: Persist): Promise<Upload> {
    this.refresher?.giveWay();
    const upload = await this.measured(capture, persist, (capture, persist) =>
      uploadCapture(capture, {
        ...this.place,
        id: this.nextCheckpointId(),
        parent: this.stored,
        signal,
        persist,
      }),
    );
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
      this.pacing.noteUpload(metOutage ? 0 : checkpoint.duration_ms);
    } catch (error) {
      if (signal.aborted) return;
      this.problems.set('upload', messageOf(error));
      this.pacing.noteFailedUpload();
    }
  }
}
