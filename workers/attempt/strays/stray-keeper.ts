import { stat, utimes } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { straysOf } from '../../../shared/contracts/job-state.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import { quoted } from '../../../shared/runtime/file-names.js';
import { formatBytes, plural } from '../../../shared/runtime/units.js';
import { outlastOutage, pause } from '../../../shared/runtime/waiting.js';
import type { Persist } from '../../checkpoint/pack/upload.js';
import { type AttemptContext, warn } from '../context/attempt-context.js';
import { waitingForStore } from '../context/store-patience.js';
import type { Workspace } from '../workspace/node-runtime.js';
import { findStrays, type Stray } from './find-strays.js';
import { storeStrays } from './store-strays.js';

const LOOK_EVERY_MS = 1500;
/** Keeps the looking under 1% of a core, however many files the job has. */
const RESTS_PER_LOOK = 100;

/** Warns of models that a script saves outside its output folder, and stores them when it has ended. */
export class StrayKeeper {
  /** Models of a script that completed are on this worker alone. */
  hasUnstored = false;
  /** The script has saved a model outside its output folder. */
  hasWarned = false;
  private readonly attemptDir: string;
  /** When the script started, on the clock that the disk keeps. */
  private since = 0;

  constructor(
    private readonly context: AttemptContext,
    private readonly workspace: Workspace,
  ) {
    this.attemptDir = dirname(workspace.jobDir);
  }

  /** Call it just before the script starts. */
  async prepare(): Promise<void> {
    const { spoolDir } = this.workspace;
    const now = new Date();
    await utimes(spoolDir, now, now);
    this.since = (await stat(spoolDir)).ctimeMs;
  }

  async watch(exited: AbortSignal): Promise<void> {
    let seenBefore = new Set<string>();
    for (let restMs = LOOK_EVERY_MS; !this.hasWarned; ) {
      await pause(restMs, exited);
      if (exited.aborted) return;
      const startedAt = performance.now();
      const strays = await this.find();
      // One that is seen only once may have been on its way into the output.
      const lasting = strays.find(({ path }) => seenBefore.has(path));
      if (lasting && !exited.aborted) this.warnOf(lasting);
      seenBefore = new Set(strays.map(({ path }) => path));
      restMs = Math.max(LOOK_EVERY_MS, RESTS_PER_LOOK * (performance.now() - startedAt));
    }
  }

  find(): Promise<Stray[]> {
    return findStrays(this.attemptDir, relative(this.attemptDir, this.workspace.outputDir), this.since);
  }

  /** A failure here is a warning: the attempt's outcome and checkpoint stand. */
  async keep(strays: [Stray, ...Stray[]], hasCompleted: boolean): Promise<void> {
    const { context, attemptDir } = this;
    const { host, claimed, calls, facts, log, uploads } = context;
    const maxBytes = host.settings.maxStrayBytes;
    const stagingDir = join(this.workspace.spoolDir, 'strays');
    const persist: Persist = hasCompleted ? waitingForStore(context) : outlastOutage;
    this.warnOf(strays[0]);
    try {
      const { stored, leftOut } = await storeStrays(strays, {
        ...{ store: this.context.store, attempt: calls.task, attemptDir, maxBytes, signal: uploads },
        ...{ stagingDir, persist, earlier: straysOf(claimed.job) },
      });
      facts.strays = stored;
      if (stored)
        log.say(
          `Kept ${plural(stored.files, 'file')} from outside the output folder (${formatBytes(stored.bytes)})`,
        );
      if (leftOut.length === 0) return;
      warn(
        context,
        `Of the models outside the output folder, ${plural(leftOut.length, 'file')} such as ${quoted(leftOut[0] ?? '')} ` +
          `could not be kept: the limit is ${formatBytes(maxBytes)} (BATON_MAX_STRAY_SIZE).`,
      );
    } catch (error) {
      calls.signal.throwIfAborted();
      this.hasUnstored = hasCompleted;
      const where = ` They stay on ${host.workerId}, in ${this.workspace.onlyCopy.keptPathOf(stagingDir)}.`;
      warn(
        context,
        `The models outside the output folder could not be stored: ${messageOf(error)}.${hasCompleted ? where : ''}`,
      );
    }
  }

  warnOf({ path, shown }: Stray): void {
    if (this.hasWarned) return;
    this.hasWarned = true;
    const { claimed, calls, host } = this.context;
    const orWiden = path.startsWith('job/') ? ', or run it with --output-dir .' : '.';
    const fate =
      calls.task.rank === 0
        ? `Baton keeps such files when the script ends (baton download ${claimed.job.job_id} --strays), but they are lost if the worker is.`
        : 'Baton keeps such files only from node 0, so this one will be lost.';
    warn(
      this.context,
      `The script saved ${quoted(shown)} outside its output folder, where no checkpoint holds it. ${fate} ` +
        `Have it save into $OUTPUT_DIR${orWiden}`,
    );
    host.beat();
  }
}
