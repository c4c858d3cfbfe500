import { once } from 'node:events';
import type { Listing } from '../../shared/checkpoint/listing.js';
import type { UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { pause } from '../../shared/runtime/waiting.js';
import { JobFailure } from '../attempt/failures.js';
import { isAutoSave, leftOutOf } from './auto-saves.js';
import { CaptureLoop, type Look } from './capture-loop.js';
import { changesBetween, holdsContent, isContent } from './changes.js';
import { CommitFile, changedAfter } from './commit-file.js';
import { findUnfinished } from './numbered-folders.js';
import type { CheckpointerOptions } from './options.js';
import { OutputFolder } from './output-folder.js';
import { sourcesInPlace } from './pack-sources.js';
import { Problems } from './problems.js';
import { SaveDates } from './save-dates.js';
import { SaveWatcher, type WatchedScript } from './save-watcher.js';
import { straySavesWarning } from './stray-saves.js';
import { UploadQueue } from './upload-queue.js';

/**
 * How the script ended: with success; by itself after a drain's SIGTERM; killed while auto_resume had it paused
 * after a save; by any other SIGKILL of a drain; or in any other way.
 */
export type Ending = 'completed' | 'stopped' | 'parked' | 'killed' | 'crashed';

/** Takes the checkpoints of one attempt. */
export class Checkpointer {
  private readonly output: OutputFolder;
  private readonly commitFile: CommitFile;
  private readonly problems: Problems;
  private readonly uploads: UploadQueue;
  private readonly dates = new SaveDates();
  private readonly finishing = new AbortController();
  private watcher: SaveWatcher | undefined;
  private loop: CaptureLoop | undefined;
  private watching: Promise<void> = Promise.resolve();
  private startedAt = 0;
  private strayWarning: string | undefined;

  constructor(private readonly options: CheckpointerOptions) {
    const { jobDir, outputDir, spoolDir, commitFile, spec, settings } = options;
    this.output = new OutputFolder({
      jobDir,
      outputDir,
      excluded: leftOutOf(spec),
      ownPaths: [spoolDir, commitFile],
      maxFiles: settings.maxCheckpointFiles,
    });
    this.commitFile = new CommitFile(commitFile);
    this.problems = new Problems(options);
    this.uploads = new UploadQueue(options, this.problems);
  }

  /** Whether this attempt has committed a new save. */
  get savedAnything(): boolean {
    return this.uploads.savedAnything;
  }

  /** Whether a checkpoint is on its way to the store. */
  get isUploading(): boolean {
    return !this.uploads.isIdle;
  }

  /** Looks for the commit file now, rather than at the next poll. */
  wake(): void {
    this.loop?.doorbell.ring();
  }

  /** Call it just before the script starts: what the folder holds now is not a save. */
  async prepare(): Promise<void> {
    const { signal, spec, restored, onWritten } = this.options;
    // A folder that cannot be listed is reported by the first look at it.
    const listing = await this.output.list(signal).catch((): Listing => new Map());
    signal.throwIfAborted();
    this.uploads.committed = listing;
    this.watcher = new SaveWatcher(this.output, listing, spec.checkpoint_interval_seconds * 1000, onWritten);
    await this.dates.saveAmong(restored?.written ?? []);
    this.startedAt = Date.now() + 1;
  }

  watch(script: WatchedScript): void {
    const { options, output, watcher, uploads, commitFile, problems, dates } = this;
    if (!watcher) throw new Error('prepare() must come before watch()');
    const signal = AbortSignal.any([options.signal, this.finishing.signal]);
    this.loop = new CaptureLoop({
      options,
      output,
      watcher,
      uploads,
      commitFile,
      problems,
      dates,
      script,
      signal,
    });
    this.watching = this.loop.run();
    void this.watchForStraySaves(watcher, signal);
  }

  /** Resolves at a moment when no save is under way, or when the signal aborts. */
  untilNotSaving(signal: AbortSignal): Promise<void> {
    const askedAt = Date.now();
    return this.untilLook(({ startedAt, saving }) => startedAt >= askedAt && !saving, signal);
  }

  /** Captures whatever is saved from now on at once, and resolves when a fresh save is in the spool or the signal aborts. */
  captureNextSave(signal: AbortSignal): Promise<void> {
    if (this.loop) this.loop.eager = true;
    // A save that is still settling is as fresh as the next one will be once that has settled.
    const freshFrom = Date.now() - (this.watcher?.settleMs ?? 0);
    return this.untilLook(({ spooledSaveOf = 0 }) => spooledSaveOf >= freshFrom, signal);
  }

  /** Call it once every process is gone. What it returns is in the store, and is the caller's to commit. */
  async finish(how: Ending): Promise<UploadedCheckpoint | null> {
    const { signal, log } = this.options;
    this.loop?.end();
    // The final checkpoint replaces a copy that is under way. In any other case that copy may be the last good one.
    if (how !== 'completed') await this.watching;
    this.finishing.abort();
    await this.watching;
    try {
      if (how === 'completed' && !this.watcher) await this.prepare();
      return how === 'killed' || !this.watcher ? null : await this.takeFinal(how, this.watcher);
    } catch (error) {
      signal.throwIfAborted();
      const why = `The final checkpoint could not be stored: ${messageOf(error)}`;
      if (how === 'completed') throw new JobFailure('checkpoint_failed', why);
      log(why);
      return null;
    } finally {
      await this.uploads.untilIdle();
    }
  }

  private async takeFinal(
    how: Exclude<Ending, 'killed'>,
    watcher: SaveWatcher,
  ): Promise<UploadedCheckpoint | null> {
    const { uploads } = this;
    await watcher.observe(null, this.options.signal);
    const listing = await this.finalListing(how, watcher);
    if (!listing) return null;
    const isEmpty = !holdsContent(listing);
    if (isEmpty) await this.warnOfStraySaves();
    if (isEmpty && how !== 'completed') return null;
    if (how !== 'crashed') await uploads.dropSupersededBy(listing);
    await uploads.untilIdle();

    const { written, removed } = await changesBetween(uploads.committed, listing);
    if (written.length + removed.length === 0 && how !== 'completed') return null;
    const saved = written.filter((found) => isContent(found) && !watcher.roles.isLog(found.path));
    return uploads.uploadFinal({
      listing,
      sources: sourcesInPlace(this.output.path, await uploads.plan(listing)),
      resumable: how !== 'crashed',
      newSave: how !== 'crashed' && saved.length > 0,
      save: await this.dates.saveAmong(saved, how === 'completed'),
      warnings: isEmpty && this.strayWarning ? [this.strayWarning] : [],
      spoolMs: 0,
    });
  }

  private async finalListing(how: Ending, watcher: SaveWatcher): Promise<Listing | undefined> {
    if (how === 'stopped') return this.wholeSave(watcher);
    if (how !== 'completed' || !this.options.spec.auto_resume) return watcher.listing;
    return new Map([...watcher.listing].filter(([path]) => !isAutoSave(path)));
  }

  /** What a stopped script left, as far as it can be resumed from. */
  private async wholeSave({ listing, roles }: SaveWatcher): Promise<Listing | undefined> {
    const isLog = (path: string): boolean => roles.isLog(path);
    const request = await this.commitFile.find();
    if (request && !(await changedAfter(request, listing, isLog))) return listing;
    if (this.options.spec.checkpoint_mode === 'explicit') return undefined;
    const unfinished = await findUnfinished(listing, this.uploads.captured, isLog);
    if (!unfinished) return listing;
    this.options.log(`The script's last save is not kept: ${unfinished.why}`);
    return unfinished.without;
  }

  private async untilLook(isAwaited: (look: Look) => boolean, signal: AbortSignal): Promise<void> {
    const { loop } = this;
    if (!loop) return;
    const seen = new AbortController();
    const listener = (look: Look): void => void (isAwaited(look) && seen.abort());
    loop.listeners.add(listener);
    loop.doorbell.ring();
    const over = AbortSignal.any([seen.signal, signal, this.options.signal, this.finishing.signal]);
    if (!over.aborted) await once(over, 'abort');
    loop.listeners.delete(listener);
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
