import { type FSWatcher, watch } from 'node:fs';
import { basename, dirname } from 'node:path';
import type { JobSpec } from '../../../shared/contracts/submission.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import { Doorbell } from '../../../shared/runtime/waiting.js';
import type { Checkpoints } from '../../checkpoint/checkpoints.js';
import type { DatedSave } from '../../checkpoint/detect/save-dates.js';
import type { AttemptContext } from '../context/attempt-context.js';
import type { Workspace } from '../workspace/node-runtime.js';
import { AutoResume, type TrainingStart } from './auto-resume.js';
import { AutoResumeRemarks } from './auto-resume-remarks.js';
import { SaveFile } from './save-file.js';
import { msBetweenSaves } from './save-pace.js';

const LOOK_EVERY_MS = 500;

/** Asks a running script to save: through auto_resume where that is at work, and through BATON_SAVE_FILE. */
export class SaveRequests {
  readonly saveFile: SaveFile;
  readonly autoResume: AutoResume | undefined;
  private readonly remarks: AutoResumeRemarks | undefined;
  private readonly doorbell = new Doorbell();
  private readonly startedAt = performance.now();
  private isHandingOff = false;
  /** A request must not be written over by an earlier one. */
  private turns: Promise<void> = Promise.resolve();

  constructor(
    private readonly context: AttemptContext,
    private readonly spec: JobSpec,
    private readonly workspace: Workspace,
    private readonly onTrainingStart: (start: TrainingStart) => Promise<void>,
  ) {
    this.saveFile = new SaveFile(workspace.saveFile);
    if (!spec.auto_resume) return;
    this.autoResume = new AutoResume(dirname(workspace.commitFile));
    this.remarks = new AutoResumeRemarks(context);
  }

  /** How long the script took for the last save that it was asked for. */
  get costMs(): number {
    return Math.max(this.saveFile.costMs, this.autoResume?.costMs ?? 0);
  }

  /** Never rejects. Once it has resolved, all that the script reported has been heard. */
  async run(checkpointer: Checkpoints, exited: AbortSignal): Promise<void> {
    const watcher = this.watchRunFolder(checkpointer);
    for (let isLast = false; !isLast; await this.doorbell.wait(LOOK_EVERY_MS, exited)) {
      isLast = exited.aborted;
      await this.inTurn(() => this.listen());
      if (!isLast) await this.inTurn(() => this.askIfDue(checkpointer));
    }
    watcher?.close();
  }

  noteSave(save: DatedSave, checkpointer: Checkpoints): void {
    const { savingSince } = this.saveFile;
    if (savingSince !== undefined) checkpointer.noteRequestedSave(savingSince);
    this.saveFile.noteSave(save);
    this.remarks?.noteSave(save);
  }

  noteCompletion(): void {
    this.remarks?.warnIfUnused(true);
  }

  /** Asks for one last save. */
  askToHandOff(): Promise<void> {
    this.isHandingOff = true;
    return this.inTurn(async () => {
      await this.saveFile.ask();
      await this.listen();
    });
  }

  callOffHandOff(): void {
    this.isHandingOff = false;
  }

  /** It cannot be called off: a training that has paused never goes on. */
  askToPark(): Promise<void> {
    return this.inTurn(async () => this.autoResume?.askToPark());
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    this.turns = this.turns
      .then(work)
      .catch((error) =>
        this.context.host.log.debug({ cause: messageOf(error) }, 'cannot ask a script to save'),
      );
    return this.turns;
  }

  /** Training is paused until its commit is answered, so that should not wait for a poll. */
  private watchRunFolder(checkpointer: Checkpoints): FSWatcher | undefined {
    const { commitFile } = this.workspace;
    try {
      return watch(dirname(commitFile), (_, name) =>
        name === basename(commitFile) ? checkpointer.wake() : this.doorbell.ring(),
      ).on('error', () => {});
    } catch {
      // The system is out of watches. Polling does the same, only later.
      return undefined;
    }
  }

  private async listen(): Promise<void> {
    await this.saveFile.update();
    for (const event of (await this.autoResume?.update()) ?? []) {
      this.remarks?.noteEvent(event);
      if (event.event === 'resumed' || event.event === 'fresh') await this.onTrainingStart(event);
    }
    this.remarks?.warnIfUnused(false);
  }

  private async askIfDue(checkpointer: Checkpoints): Promise<void> {
    // A save that only waits behind an upload pauses training for nothing.
    if (this.isHandingOff || checkpointer.isUploading) return;
    const atMostMs = this.spec.checkpoint_interval_seconds * 1000;
    const msBetween = (costMs: number): number =>
      msBetweenSaves(costMs, this.context.claimed.job, performance.now() - this.startedAt, atMostMs);
    for (const way of [this.autoResume, this.saveFile]) if (way?.isDue(msBetween)) await way.ask();
  }
}
