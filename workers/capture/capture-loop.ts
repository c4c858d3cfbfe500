import { join } from 'node:path';
import type { Found, Listing } from '../../shared/checkpoint/listing.js';
import { quoted } from '../../shared/checkpoint/names.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { MIB } from '../../shared/runtime/units.js';
import { Doorbell, pause } from '../../shared/runtime/waiting.js';
import { isAutoSave } from './auto-saves.js';
import { changesBetween, holdsContent, isContent } from './changes.js';
import { type CommitFile, changedAfter } from './commit-file.js';
import { findUnfinished } from './numbered-folders.js';
import type { CheckpointerOptions } from './options.js';
import type { OutputFolder } from './output-folder.js';
import { OutputMoved, spoolSources } from './pack-sources.js';
import { preloadZipWriter } from './pack-writer.js';
import type { Problems } from './problems.js';
import type { SaveDates } from './save-dates.js';
import { CLOCK_TICK_MS, SETTLE_MS } from './save-rhythm.js';
import type { SaveWatcher, WatchedScript } from './save-watcher.js';
import { removeSpool, type UploadQueue } from './upload-queue.js';

const IDLE_POLL_MS = 100;
const BUSY_POLL_MS = 40;
/** Well within the time that a save needs to settle, so that it delays no checkpoint. */
const AT_REST_LISTING_MS = 400;
const RETRY_MS = 5000;

export interface LoopParts {
  options: CheckpointerOptions;
  output: OutputFolder;
  watcher: SaveWatcher;
  uploads: UploadQueue;
  commitFile: CommitFile;
  problems: Problems;
  dates: SaveDates;
  script: WatchedScript;
  signal: AbortSignal;
}

/** What one look at the output showed. */
export interface Look {
  startedAt: number;
  saving: boolean;
  /** When the save that has just reached the spool was written. */
  spooledSaveOf?: number;
}

/** Decides, look by look, when to copy the output to the spool, and does so. */
export class CaptureLoop {
  readonly listeners = new Set<(look: Look) => void>();
  readonly doorbell = new Doorbell();
  /** The job is about to move, so the mode's pacing does not apply. */
  eager = false;
  private readonly intervalMs: number;
  private capturedAt = performance.now();
  private heldUpSince: number | undefined;
  private lastSpooled: Listing | undefined;
  /** Set while there are changes that only the mode's pacing holds back. */
  private pendingUntil: number | undefined;
  private spools = 0;
  private ending = false;

  constructor(private readonly parts: LoopParts) {
    this.intervalMs = parts.options.spec.checkpoint_interval_seconds * 1000;
  }

  async run(): Promise<void> {
    const { watcher, commitFile, problems, signal } = this.parts;
    let waitMs = IDLE_POLL_MS;
    for (;;) {
      await this.doorbell.wait(waitMs, signal);
      if (signal.aborted || this.ending) return;
      try {
        const request = await commitFile.find();
        if (request || this.listeners.size > 0 || (await this.isWorthALook())) {
          const look = await (request ? this.answer(request) : this.look());
          for (const listener of this.listeners) listener(look);
        }
        const { unsettled, listing } = watcher;
        const busy = unsettled || Date.now() - watcher.changedAt < SETTLE_MS;
        const pollMs = (busy ? BUSY_POLL_MS : IDLE_POLL_MS) + Math.min(200, 2 * listing.size);
        waitMs =
          unsettled && unsettled.forMs >= -CLOCK_TICK_MS ? Math.min(pollMs, unsettled.forMs + 1) : pollMs;
      } catch (error) {
        if (signal.aborted) return;
        problems.set('capture', messageOf(error));
        waitMs = Math.min(RETRY_MS, Math.max(IDLE_POLL_MS, this.intervalMs));
      }
    }
  }

  /** Lets a copy that is under way finish, and begins no other. */
  end(): void {
    this.ending = true;
    this.doorbell.ring();
  }

  private async isWorthALook(): Promise<boolean> {
    const { output, watcher } = this.parts;
    const expectsNews = this.hasNewsToExpect();
    const isAtRest = !expectsNews && Date.now() - watcher.changedAt > 2 * SETTLE_MS;
    if (isAtRest && output.msSinceListed < AT_REST_LISTING_MS) return false;
    return output.isWorthListing({ expectsNews, isAtRest }, (path) => watcher.roles.isBackground(path));
  }

  private hasNewsToExpect(): boolean {
    const { watcher, uploads } = this.parts;
    if (watcher.unsettled) return watcher.beingSaved !== undefined || watcher.unsettled.forMs <= 0;
    const uploadFailed = this.lastSpooled !== undefined && this.lastSpooled !== uploads.captured;
    const dueAt = uploadFailed ? uploads.restsUntil : this.pendingUntil;
    return dueAt !== undefined && uploads.isIdle && performance.now() >= dueAt;
  }

  private async look(): Promise<Look> {
    const { options, watcher, uploads, script, signal } = this.parts;
    const startedAt = Date.now();
    this.pendingUntil = undefined;
    await watcher.observe(script, signal);
    const { roles, unsettled } = watcher;
    if (unsettled) return this.heldUp(startedAt, unsettled.why);

    const { written, removed } = await changesBetween(uploads.captured, watcher.listing);
    const isEmpty = !holdsContent(watcher.listing);
    if (isEmpty || written.length + removed.length === 0) {
      const overdue = isEmpty && performance.now() - this.capturedAt >= this.intervalMs;
      this.notHeldUp(overdue ? 'the output folder is empty' : null);
      return { startedAt, saving: false };
    }
    const hasSave = written.some((found) => isContent(found) && !roles.isBackground(found.path));
    if (options.spec.checkpoint_mode === 'explicit') {
      if (hasSave)
        this.heldUp(startedAt, 'the output has changed, but the script has not created BATON_COMMIT_FILE');
      return { startedAt, saving: false };
    }
    const unfinished = written.some(({ path }) => !roles.isLog(path))
      ? await findUnfinished(watcher.listing, uploads.captured, (path) => roles.isLog(path))
      : undefined;
    if (unfinished && !unfinished.without) return this.heldUp(startedAt, unfinished.why);

    const onSave = hasSave && options.spec.checkpoint_mode === 'auto';
    const dueAt = Math.max(uploads.restsUntil, onSave ? 0 : this.capturedAt + this.intervalMs);
    const isDue = (hasSave && this.eager) || (uploads.isIdle && performance.now() >= dueAt);
    if (!isDue) {
      this.pendingUntil = dueAt;
      this.notHeldUp();
      return { startedAt, saving: unfinished !== undefined };
    }
    const savedAt = watcher.changedAt;
    try {
      await this.spool(unfinished?.without ?? watcher.listing, (path) => roles.isBackground(path), false);
    } catch (error) {
      if (!(error instanceof OutputMoved)) throw error;
      return this.heldUp(startedAt, 'the script writes again before its last save has been copied');
    }
    if (unfinished) return { startedAt, saving: true };
    return { startedAt, saving: false, spooledSaveOf: hasSave ? savedAt : undefined };
  }

  private heldUp(startedAt: number, why: string): Look {
    if (this.heldUpSince === undefined) preloadZipWriter();
    this.heldUpSince ??= performance.now();
    if (performance.now() - this.heldUpSince >= Math.max(this.intervalMs, 2 * SETTLE_MS)) {
      this.parts.problems.set('capture', why);
    }
    return { startedAt, saving: true };
  }

  private notHeldUp(remark: string | null = null): void {
    this.heldUpSince = undefined;
    this.parts.problems.set('capture', remark, { quietly: true });
  }

  /** The commit file is removed whatever comes of it, since the script may be waiting for that. */
  private async answer(request: Found): Promise<Look> {
    const { watcher, uploads, commitFile, problems, script, signal } = this.parts;
    const startedAt = Date.now();
    const mayChange = (path: string): boolean => watcher.roles.isLog(path) || this.isBesideAutoSave(path);
    try {
      await pause(Math.min(CLOCK_TICK_MS, request.ctimeMs + CLOCK_TICK_MS - startedAt), signal);
      await watcher.observe(script, signal, true);
      const { listing } = watcher;
      const later = await changedAfter(request, listing, mayChange);
      if (later) throw new OutputMoved(later.path);
      const { written, removed } = await changesBetween(uploads.captured, listing);
      if (holdsContent(listing) && written.length + removed.length > 0)
        await this.spool(listing, mayChange, true);
      return { startedAt, saving: false, spooledSaveOf: startedAt };
    } catch (error) {
      if (!(error instanceof OutputMoved)) throw error;
      const why = `${quoted(error.path)} changed after BATON_COMMIT_FILE was created; wait until Baton has removed it`;
      problems.set('capture', why);
      return { startedAt, saving: true };
    } finally {
      await commitFile.answer(request);
    }
  }

  /** auto_resume pauses the training, but not the threads that rewrite a tracker's small files. */
  private isBesideAutoSave(path: string): boolean {
    const { options, watcher } = this.parts;
    const size = watcher.listing.get(path)?.size ?? 0;
    return Boolean(options.spec.auto_resume) && !isAutoSave(path) && size < MIB;
  }

  /** Throws OutputMoved unless a second listing shows that only what `mayChange` has. */
  private async spool(
    listing: Listing,
    mayChange: (path: string) => boolean,
    vouchedFor: boolean,
  ): Promise<void> {
    const { options, output, watcher, uploads, dates, script, signal } = this.parts;
    const startedAt = performance.now();
    const first = watcher.listing;
    const { written } = await changesBetween(uploads.committed, listing);
    const saved = written.filter((found) => isContent(found) && !watcher.roles.isLog(found.path));
    const save = await dates.saveAmong(saved, vouchedFor);
    await uploads.replaceWaiting(listing, async (plan) => {
      const spool = join(options.spoolDir, String(++this.spools));
      try {
        const sources = await spoolSources(output.path, plan, spool, signal);
        await watcher.observe(script, signal, true);
        const changes = await changesBetween(first, watcher.listing);
        const moved = [changes.written, changes.removed].flat().find(({ path }) => !mayChange(path));
        const unsafe = moved ?? (vouchedFor ? undefined : watcher.beingSaved);
        if (unsafe) throw new OutputMoved(unsafe.path);
        const warnings = vouchedFor ? [] : watcher.roles.warnings();
        return {
          listing,
          sources,
          spool,
          resumable: true,
          newSave: saved.length > 0,
          save,
          warnings,
          spoolMs: performance.now() - startedAt,
        };
      } catch (error) {
        await removeSpool(spool);
        throw error;
      }
    });
    if (save) options.onSave?.(save, 'copied');
    this.capturedAt = performance.now();
    this.lastSpooled = listing;
    this.notHeldUp();
  }
}
