import { once } from 'node:events';
import type { UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { pause } from '../../shared/runtime/waiting.js';
import { JobFailure } from '../failures.js';
import type { CaptureParts } from './capture-parts.js';
import type { CaptureQueue } from './capture-queue.js';
import { leftOutOf } from './detect/auto-saves.js';
import { changesBetween, holdsContent, isContent } from './detect/changes.js';
import { CommitFile } from './detect/commit-file.js';
import { OutputFolder } from './detect/output-folder.js';
import { SaveDates } from './detect/save-dates.js';
import { SaveEnd } from './detect/save-end.js';
import { SaveWatcher, type WatchedScript } from './detect/save-watcher.js';
import { SigtermWitness } from './detect/sigterm-witness.js';
import { straySavesWarning } from './detect/stray-saves.js';
import type { Listing } from './files/listing.js';
import type { ScriptEnding } from './final-checkpoint.js';
import type { CheckpointerOptions } from './options.js';
import { Pacing } from './pacing.js';
import type { Persist } from './pack/upload.js';
import { Problems } from './problems.js';
import type { RunningParts } from './spooler.js';
import type { Look, WatchLoop } from './watch-loop.js';

/** A script may never stop writing. After this long, any moment with no unfinished file counts as between saves. */
const NEVER_RESTS_MS = 10_000;

export interface FinalOptions {
  /** The time that a drain has left for uploads. */
  leftMs: number;
  /** By default, only an outage of the store is waited out. */
  persist?: Persist | undefined;
}

/** The checkpoints of one attempt, as the rest of the worker sees them, on one node or on several. */
export abstract class Checkpoints {
  protected readonly problems: Problems;
  protected readonly pacing: Pacing;
  protected abstract readonly uploads: CaptureQueue;
  private readonly output: OutputFolder;
  private readonly finishing = new AbortController();
  private parts: CaptureParts | undefined;
  private loop: WatchLoop | undefined;
  private endOfSaves: SaveEnd | undefined;
  private watching: Promise<void> = Promise.resolve();
  private refreshing: Promise<void> = Promise.resolve();
  private startedAt = 0;
  private restoredBytes = 0;
  private strayWarning: string | undefined;

  constructor(protected readonly options: CheckpointerOptions) {
    const { jobDir, outputDir, spoolDir, commitFile, spec, settings } = options;
    this.output = new OutputFolder({
      jobDir,
      outputDir,
      excluded: leftOutOf(spec),
      ownPaths: [spoolDir, commitFile],
      maxFiles: settings.maxCheckpointFiles,
    });
    this.problems = new Problems(options);
    this.pacing = new Pacing(spec, this.problems);
  }

  /** Undefined where another node decides when to capture. */
  protected abstract loopOver(parts: RunningParts): WatchLoop | undefined;

  /** Resolves once the signal has aborted, or at once where another node does this. */
  protected abstract refreshLogs(parts: CaptureParts, ending: AbortSignal): Promise<void>;

  protected abstract untilUploaded(): Promise<void>;

  protected abstract storeFinal(
    parts: CaptureParts,
    how: ScriptEnding,
    options: FinalOptions,
  ): Promise<UploadedCheckpoint | null>;

  /** Whether this attempt has committed a new save. */
  get savedAnything(): boolean {
    return this.uploads.savedAnything;
  }

  /** Whether a checkpoint is on its way to the store. */
  get isUploading(): boolean {
    return !this.uploads.isIdle;
  }

  /** Until the script has saved here, its next save is taken to be as large as the one that it resumed from. */
  get nextSave(): { bytes: number; isKnown: boolean } {
    const { largestUploadBytes, hasSeenSave } = this.uploads;
    return {
      bytes: Math.max(largestUploadBytes, hasSeenSave ? 0 : this.restoredBytes),
      isKnown: hasSeenSave,
    };
  }

  /** Whether the output, when it was last looked at, held anything that the last checkpoint does not. */
  async hasUnsavedOutput(): Promise<boolean> {
    if (!this.parts) return false;
    if (this.isUploading) return true;
    return (await changesBetween(this.uploads.committed, this.parts.watcher.listing)).written.some(isContent);
  }

  /** Absent for a script that commits, since that says for certain where its saves end. */
  get saveEnd(): SaveEnd | undefined {
    return this.loop?.hasSeenCommit ? undefined : this.endOfSaves;
  }

  /** The save that has just been copied is one that the script was asked for, and made after `since`. */
  noteRequestedSave(since: number): void {
    this.endOfSaves?.learn(this.uploads.captured, since);
  }

  /** Whether the commit file exists. The script may be waiting for its removal. */
  async hasCommitToAnswer(): Promise<boolean> {
    return Boolean(await this.parts?.commitFile.find().catch(() => undefined));
  }

  /** Looks for the commit file now, rather than at the next poll. */
  wake(): void {
    this.loop?.doorbell.ring();
  }

  /** Call it just before the script starts: what the folder holds now is not a save. */
  async prepare(): Promise<CaptureParts> {
    const { options, output, uploads, problems, pacing } = this;
    const { signal, spec, restored, onWritten } = options;
    // A folder that cannot be listed is reported by the first look at it.
    const listing = await output.list(signal).catch((): Listing => new Map());
    signal.throwIfAborted();
    uploads.committed = listing;
    this.restoredBytes = restored?.written.reduce((bytes, { size }) => bytes + size, 0) ?? 0;
    const watcher = new SaveWatcher(output, listing, spec.checkpoint_interval_seconds * 1000, onWritten);
    const [dates, commitFile, witness] = [
      new SaveDates(),
      new CommitFile(options.commitFile),
      new SigtermWitness(output, watcher),
    ];
    await dates.saveAmong(restored?.written ?? []);
    await watcher.roles.noteRestored(restored?.written ?? []);
    this.startedAt = Date.now() + 1;
    this.endOfSaves = new SaveEnd(output, watcher, restored?.written ?? []);
    const isResized = (restored?.manifest.nodes ?? 1) !== (options.nodes ?? 1);
    const isPattern = (folder: string): boolean => !(isResized && listing.has(folder));
    this.parts = {
      options,
      output,
      watcher,
      uploads,
      pacing,
      commitFile,
      problems,
      dates,
      witness,
      isPattern,
    };
    return this.parts;
  }

  watch(script: WatchedScript): void {
    const { options, parts } = this;
    if (!parts) throw new Error('prepare() must come before watch()');
    const signal = AbortSignal.any([options.signal, this.finishing.signal]);
    this.loop = this.loopOver({ ...parts, script, signal });
    if (this.loop) this.watching = this.loop.run();
    this.refreshing = this.refreshLogs(parts, signal);
    void this.watchForStraySaves(parts.watcher, signal);
  }

  /** Call it just before SIGTERM, with the script held still. */
  async noteSignal(script: WatchedScript): Promise<void> {
    // An output that cannot be listed yields no checkpoint either.
    await this.parts?.witness.lookBeforeSignal(script, this.options.signal).catch(() => {});
  }

  /** Resolves after a new look at the output, or when the signal aborts. */
  async lookAgain(signal: AbortSignal): Promise<void> {
    const askedAt = Date.now();
    await this.untilLook(({ startedAt }) => startedAt >= askedAt, signal);
  }

  /** Copies a save that the mode's pacing has held back. */
  captureWhatIsSaved(signal: AbortSignal): Promise<void> {
    if (this.loop) this.loop.eager = true;
    return this.untilNotSaving(signal);
  }

  /** Resolves at a moment when no save is under way, or when the signal aborts. */
  async untilNotSaving(signal: AbortSignal): Promise<void> {
    const askedAt = Date.now();
    const neverRests = (now: number): boolean =>
      now - askedAt >= NEVER_RESTS_MS && !this.parts?.watcher.beingSaved;
    await this.untilLook(
      ({ startedAt, saving }) => startedAt >= askedAt && (!saving || neverRests(startedAt)),
      signal,
    );
  }

  /**
   * Captures whatever is saved from now on at once. Resolves when a fresh save is in the spool, with true, or when the
   * signal aborts. A script that committed that save is left waiting, until it is killed or `carryOn` is called.
   */
  async captureNextSave(signal: AbortSignal, savedAfter?: number): Promise<boolean> {
    const { loop } = this;
    if (!loop) return false;
    loop.eager = loop.keepsScriptWaiting = true;
    // A save that is still settling is as fresh as the next one will be once that has settled.
    const freshFrom = savedAfter ?? Date.now() - (this.parts?.watcher.settleMs ?? 0);
    const hasSaved = await this.untilLook(({ spooledSaveOf = 0 }) => spooledSaveOf >= freshFrom, signal);
    loop.keepsScriptWaiting = hasSaved;
    return hasSaved;
  }

  /** Undoes `captureNextSave`. */
  carryOn(): void {
    if (this.loop) this.loop.eager = this.loop.keepsScriptWaiting = false;
  }

  /** Resolves once every save that was copied while the script ran has been committed, or has failed. */
  async commitCopiedSaves(): Promise<void> {
    await this.stopWatching(true);
    await this.untilUploaded();
  }

  /**
   * Call it once every process is gone. What it returns is in the store, and is the caller's to commit.
   * Throws a JobFailure if there is something to store, and that fails.
   */
  async finish(
    how: ScriptEnding,
    { leftMs = Number.POSITIVE_INFINITY, persist }: Partial<FinalOptions> = {},
  ): Promise<UploadedCheckpoint | null> {
    const startedAt = performance.now();
    await this.stopWatching(how !== 'completed');
    try {
      const parts = this.parts ?? (await this.prepare());
      const timeLeftMs = leftMs - (performance.now() - startedAt);
      const checkpoint = await this.storeFinal(parts, how, { leftMs: timeLeftMs, persist });
      const isEmpty = checkpoint ? checkpoint.files === 0 : !holdsContent(parts.watcher.listing);
      if (isEmpty && how !== 'killed') {
        await this.warnOfStraySaves();
        if (this.strayWarning) checkpoint?.warnings.push(this.strayWarning);
      }
      return checkpoint;
    } catch (error) {
      this.options.signal.throwIfAborted();
      throw new JobFailure(
        'checkpoint_failed',
        `The final checkpoint could not be stored: ${messageOf(error)}`,
      );
    } finally {
      await this.untilUploaded();
    }
  }

  /** Call it when the attempt is over, however far it got. */
  close(): void {}

  /** A copy that is under way may be the last good one, unless a completed script's output replaces it. */
  private async stopWatching(finishesCopy: boolean): Promise<void> {
    this.loop?.end();
    if (finishesCopy) await this.watching;
    this.finishing.abort();
    await Promise.all([this.watching, this.refreshing]);
  }

  private async untilLook(isAwaited: (look: Look) => boolean, signal: AbortSignal): Promise<boolean> {
    const { loop } = this;
    if (!loop) return false;
    const seen = new AbortController();
    const listener = (look: Look): void => void (isAwaited(look) && seen.abort());
    loop.listeners.add(listener);
    loop.doorbell.ring();
    const over = AbortSignal.any([seen.signal, signal, this.options.signal, this.finishing.signal]);
    if (!over.aborted) await once(over, 'abort');
    loop.listeners.delete(listener);
    return seen.signal.aborted;
  }

  private async watchForStraySaves(watcher: SaveWatcher, signal: AbortSignal): Promise<void> {
    for (let waitMs = 1000; !this.strayWarning; waitMs = Math.min(2 * waitMs, 60_000)) {
      await pause(waitMs, signal);
      if (signal.aborted || holdsContent(watcher.listing)) return;
      // A script may well write a file or two elsewhere before its first save, so give it an interval.
      const { checkpoint_interval_seconds } = this.options.spec;
      if (Date.now() - this.startedAt >= checkpoint_interval_seconds * 1000) await this.warnOfStraySaves();
    }
  }

  private async warnOfStraySaves(): Promise<void> {
    const { jobDir, outputDir, warn } = this.options;
    const warning = await straySavesWarning(jobDir, outputDir, this.startedAt);
    if (!warning || this.strayWarning) return;
    this.strayWarning = warning;
    warn(warning);
  }
}
