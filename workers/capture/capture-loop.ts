import { join } from 'node:path';
import type { Found, Listing } from '../../shared/checkpoint/listing.js';
import { quoted } from '../../shared/checkpoint/names.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { Doorbell, pause } from '../../shared/runtime/waiting.js';
import { changesBetween, holdsContent, isContent } from './changes.js';
import { type CommitFile, changedAfter } from './commit-file.js';
import { findUnfinished } from './numbered-folders.js';
import type { CheckpointerOptions } from './options.js';
import type { OutputFolder } from './output-folder.js';
import { OutputMoved, spoolSources } from './pack-sources.js';
import type { Problems } from './problems.js';
import { CLOCK_TICK_MS, SETTLE_MS } from './save-rhythm.js';
import type { SaveWatcher, WatchedScript } from './save-watcher.js';
import { removeSpool, type UploadQueue } from './upload-queue.js';

const IDLE_POLL_MS = 100;
const BUSY_POLL_MS = 40;
const RETRY_MS = 5000;

export interface LoopParts {
  options: CheckpointerOptions;
  output: OutputFolder;
  watcher: SaveWatcher;
  uploads: UploadQueue;
  commitFile: CommitFile;
  problems: Problems;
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
  /** When there last was nothing that ought to have been captured. */
  private upToDateAt = performance.now();
  /** Set while there are changes that only the mode's pacing holds back. */
  private pendingUntil: number | undefined;
  private spools = 0;
  private ending = false;

  constructor(private readonly parts: LoopParts) {
    this.intervalMs = parts.options.spec.checkpoint_interval_seconds * 1000;
  }

  async run(): Promise<void> {
    const { output, watcher, commitFile, problems, signal } = this.parts;
    let waitMs = IDLE_POLL_MS;
    for (;;) {
      await this.doorbell.wait(waitMs, signal);
      if (signal.aborted || this.ending) return;
      try {
        const request = await commitFile.find();
        const wanted = request || this.listeners.size > 0 || this.hasNewsToExpect();
        if (wanted || (await output.isWorthListing((path) => watcher.roles.isBackground(path)))) {
          const look = await (request ? this.answer(request) : this.look());
          for (const listener of this.listeners) listener(look);
        }
        const { unsettled, listing } = watcher;
        const busy = unsettled || Date.now() - watcher.changedAt < SETTLE_MS;
        const pollMs = (busy ? BUSY_POLL_MS : IDLE_POLL_MS) + Math.min(200, 2 * listing.size);
        waitMs = Math.max(1, Math.min(pollMs, unsettled ? unsettled.forMs + 1 : pollMs));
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

  private hasNewsToExpect(): boolean {
    const { watcher, uploads } = this.parts;
    if (watcher.unsettled) return watcher.unsettled.forMs <= 0;
    return this.pendingUntil !== undefined && uploads.isIdle && performance.now() >= this.pendingUntil;
  }

  private async look(): Promise<Look> {
    const { options, watcher, uploads, problems, script, signal } = this.parts;
    const startedAt = Date.now();
    this.pendingUntil = undefined;
    await watcher.observe(script, signal);
    const { roles, unsettled } = watcher;
    if (unsettled) return this.heldUp(startedAt, unsettled.why);

    const { written, removed } = await changesBetween(uploads.captured, watcher.listing);
    const isEmpty = !holdsContent(watcher.listing);
    if (isEmpty || written.length + removed.length === 0) {
      const overdue = isEmpty && performance.now() - this.capturedAt >= this.intervalMs;
      problems.set('capture', overdue ? 'the output folder is empty' : null, { quietly: true });
      this.upToDateAt = performance.now();
      return { startedAt, saving: false };
    }
    const hasSave = written.some((found) => isContent(found) && !roles.isBackground(found.path));
    if (options.spec.checkpoint_mode === 'explicit') {
      if (hasSave)
        this.heldUp(startedAt, 'the output has changed, but the script has not created BATON_COMMIT_FILE');
      return { startedAt, saving: false };
    }
    const unfinished = await findUnfinished(watcher.listing, uploads.captured, (path) => roles.isLog(path));
    if (unfinished && !unfinished.without) return this.heldUp(startedAt, unfinished.why);

    const onSave = hasSave && options.spec.checkpoint_mode === 'auto';
    const dueAt = Math.max(uploads.restsUntil, onSave ? 0 : this.capturedAt + this.intervalMs);
    const isDue = (hasSave && this.eager) || (uploads.isIdle && performance.now() >= dueAt);
    if (!isDue) {
      this.pendingUntil = dueAt;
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
    if (performance.now() - this.upToDateAt >= Math.max(this.intervalMs, 2 * SETTLE_MS)) {
      this.parts.problems.set('capture', why);
    }
    return { startedAt, saving: true };
  }

  /** The commit file is removed whatever comes of it, since the script may be waiting for that. */
  private async answer(request: Found): Promise<Look> {
    const { watcher, uploads, commitFile, problems, script, signal } = this.parts;
    const startedAt = Date.now();
    const isLog = (path: string): boolean => watcher.roles.isLog(path);
    try {
      await pause(Math.min(CLOCK_TICK_MS, request.ctimeMs + CLOCK_TICK_MS - startedAt), signal);
      await watcher.observe(script, signal, true);
      const { listing } = watcher;
      const later = await changedAfter(request, listing, isLog);
      if (later) throw new OutputMoved(later.path);
      const { written, removed } = await changesBetween(uploads.captured, listing);
      if (holdsContent(listing) && written.length + removed.length > 0)
        await this.spool(listing, isLog, true);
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

  /** Throws OutputMoved unless a second listing shows that only what `mayChange` has. */
  private async spool(
    listing: Listing,
    mayChange: (path: string) => boolean,
    vouchedFor: boolean,
  ): Promise<void> {
    const { options, output, watcher, uploads, problems, script, signal } = this.parts;
    const startedAt = performance.now();
    const first = watcher.listing;
    const { written } = await changesBetween(uploads.committed, listing);
    const newSave = written.some((found) => isContent(found) && !watcher.roles.isLog(found.path));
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
          newSave,
          warnings,
          spoolMs: performance.now() - startedAt,
        };
      } catch (error) {
        await removeSpool(spool);
        throw error;
      }
    });
    this.capturedAt = this.upToDateAt = performance.now();
    problems.set('capture', null);
  }
}
