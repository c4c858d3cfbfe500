import { seriesRulesOf, stakesAmong } from './capture-parts.js';
import { changesBetween, holdsContent } from './detect/changes.js';
import { findUnfinished, type Unfinished } from './detect/numbered-folders.js';
import type { Found, Listing } from './files/listing.js';
import { NOT_COMMITTED } from './pacing.js';
import { isWorthALook, pollMsOf } from './polling.js';
import { NotSettled, type RunningParts, Spooler } from './spooler.js';
import { type Look, WatchLoop } from './watch-loop.js';

/** Decides, look by look, when to copy the output to the spool. */
export class CaptureLoop extends WatchLoop {
  private lastSpooled: Listing | undefined;
  /** Set while there are changes that only the mode's pacing holds back. */
  private pendingUntil: number | undefined;
  private readonly spooler: Spooler;

  constructor(private readonly parts: RunningParts) {
    super(parts);
    this.spooler = new Spooler(parts);
  }

  protected async turn(): Promise<number> {
    const request = await this.parts.commitFile.find();
    if (request || this.listeners.size > 0 || (await isWorthALook(this.parts, this.isOverdue())))
      this.tell(await (request ? this.answer(request) : this.look()));
    return pollMsOf(this.parts.watcher);
  }

  private isOverdue(): boolean {
    const { uploads, pacing } = this.parts;
    const uploadFailed = this.lastSpooled !== undefined && this.lastSpooled !== uploads.captured;
    const dueAt = uploadFailed ? pacing.restsUntil : this.pendingUntil;
    return dueAt !== undefined && uploads.isIdle && performance.now() >= dueAt;
  }

  private async look(): Promise<Look> {
    const { options, watcher, uploads, pacing, script, signal } = this.parts;
    const startedAt = Date.now();
    this.pendingUntil = undefined;
    await watcher.observe(script, signal);
    const { unsettled } = watcher;
    if (unsettled) return this.delayed(startedAt, unsettled.why, unsettled.stuckSince);

    const { written, removed } = await changesBetween(uploads.captured, watcher.listing);
    const isEmpty = !holdsContent(watcher.listing);
    if (isEmpty || written.length + removed.length === 0) {
      pacing.noteNoDelay({ isEmpty });
      return { startedAt, saving: false };
    }
    const stakes = stakesAmong(written, watcher);
    if (options.spec.checkpoint_mode === 'explicit') {
      if (stakes.hasSave) pacing.noteDelay(NOT_COMMITTED);
      return { startedAt, saving: false };
    }
    const unfinished = await this.unfinishedFolder(written);
    if (unfinished && !unfinished.without) return this.delayed(startedAt, unfinished.why);

    const dueAt = pacing.dueAt(stakes);
    const isDue = (stakes.hasSave && this.eager) || (uploads.isIdle && performance.now() >= dueAt);
    if (!isDue) {
      this.pendingUntil = dueAt;
      pacing.noteNoDelay();
      return { startedAt, saving: unfinished !== undefined };
    }
    const savedAt = watcher.changedAt;
    try {
      this.noteSpooled(await this.spooler.spoolSettled(unfinished?.without));
    } catch (error) {
      if (!(error instanceof NotSettled)) throw error;
      return this.delayed(startedAt, error.message);
    }
    if (unfinished) return { startedAt, saving: true };
    return { startedAt, saving: false, spooledSaveOf: stakes.hasSave ? savedAt : undefined };
  }

  private async unfinishedFolder(written: Found[]): Promise<Unfinished | undefined> {
    const { watcher, uploads } = this.parts;
    if (written.every(({ path }) => watcher.roles.isBackground(path))) return undefined;
    const isRecent = Date.now() - watcher.changedAt < watcher.patienceMs;
    const rules = seriesRulesOf(this.parts, isRecent);
    const unfinished = await findUnfinished(watcher.listing, uploads.captured, rules);
    if (unfinished && isRecent) this.pendingUntil = performance.now() + watcher.patienceMs;
    return unfinished;
  }

  private noteSpooled(listing: Listing | undefined): void {
    this.lastSpooled = listing ?? this.lastSpooled;
    this.parts.pacing.noteCapture();
  }

  /** The commit file is removed also if the copy fails, since the script may be waiting for that. */
  private async answer(request: Found): Promise<Look> {
    const { commitFile, problems } = this.parts;
    const startedAt = Date.now();
    let isLeftWaiting = false;
    this.hasSeenCommit = true;
    try {
      this.noteSpooled(await this.spooler.spoolCommitted(request));
      isLeftWaiting = this.keepsScriptWaiting;
      return { startedAt, saving: false, spooledSaveOf: startedAt };
    } catch (error) {
      if (!(error instanceof NotSettled)) throw error;
      problems.set('capture', error.message);
      return { startedAt, saving: true };
    } finally {
      if (!isLeftWaiting) await commitFile.answer(request);
    }
  }
}
