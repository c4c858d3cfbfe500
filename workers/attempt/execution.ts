import type {
  AttemptFacts,
  AttemptOutcome,
  UploadedCheckpoint,
} from '../../shared/contracts/attempt-report.js';
import type { JobSpec } from '../../shared/contracts/submission.js';
import { storeResult } from '../../shared/records/job-result.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { KIB } from '../../shared/runtime/units.js';
import { outlastOutage, pause } from '../../shared/runtime/waiting.js';
import type { Claimed } from '../../shared/state/attempts/claim-attempt.js';
import { commitCheckpoint } from '../../shared/state/attempts/commit-checkpoint.js';
import { layout } from '../../shared/storage/layout.js';
import { Checkpointer } from '../capture/checkpointer.js';
import { type Restored, restoreNewestIntact } from '../capture/resume.js';
import { describeExit, StderrTail } from '../process/exit-report.js';
import type { ScriptExit, ScriptProcess } from '../process/script-process.js';
import type { Workspace } from '../workspace/node-runtime.js';
import type { AttemptHost } from './attempt-host.js';
import { JobFailure, WorkerFault } from './failures.js';
import type { FencedWriter } from './fenced-writer.js';
import type { Interruptions } from './interruptions.js';
import { readSpec, requireSecrets, resumeCandidates, withDependencies } from './job-inputs.js';
import type { AttemptLog } from './log/attempt-log.js';
import { readResultValue } from './read-result.js';
import { handOffScript, stopScript } from './stop-script.js';

export interface Ending {
  outcome: AttemptOutcome;
  checkpoint: UploadedCheckpoint | null;
}

interface Parts {
  host: AttemptHost;
  claimed: Claimed;
  writer: FencedWriter;
  log: AttemptLog;
  facts: AttemptFacts;
  interruptions: Interruptions;
}

const RESULT_IN_REDIS_BYTES = KIB;
const WARNINGS_KEPT = 10;

/** Takes a claimed attempt from an empty folder to its outcome. */
export class Execution {
  /** It has a slot and GPUs of this worker in use. */
  occupiesSlot = false;
  private workspace: Workspace | undefined;
  private stderr = new StderrTail();
  /** Ends the set-up. Once the script runs, only being abandoned aborts it: a stop is then more gentle. */
  private readonly setUp = new AbortController();
  /** Aborts when there is no right, or no time, to upload. */
  private readonly uploads: AbortSignal;

  constructor(private readonly parts: Parts) {
    const { writer, interruptions, facts } = parts;
    this.uploads = AbortSignal.any([writer.signal, interruptions.outOfTime]);
    writer.signal.addEventListener('abort', () => this.setUp.abort(writer.signal.reason));
    void Promise.race([interruptions.stopped, interruptions.handOffBy]).then(
      () => facts.script_started || this.setUp.abort(),
    );
  }

  /** Throws only if the attempt is abandoned. */
  async run(): Promise<Ending> {
    try {
      return await this.execute();
    } catch (error) {
      this.parts.writer.signal.throwIfAborted();
      return { outcome: await this.outcomeOf(error), checkpoint: null };
    }
  }

  /** Kills whatever still runs, and deletes the attempt's folder. */
  async cleanUp(): Promise<void> {
    await this.workspace?.remove();
    this.occupiesSlot = false;
  }

  private async execute(): Promise<Ending> {
    const { host, claimed, writer, log, facts } = this.parts;
    const { signal } = this.setUp;
    while (!host.hasRoomFor(claimed.claim.slot) && !signal.aborted) await pause(20, signal);
    this.occupiesSlot = true;
    const spec = await readSpec(host, writer.attempt.job_id, signal);
    const workspace = await this.prepareWorkspace(spec);
    const where = {
      store: host.store,
      jobId: writer.attempt.job_id,
      outputDir: workspace.outputDir,
      visibleOutputDir: workspace.outputDirSeenByScript,
      log: log.say,
    };

    const restored = await restoreNewestIntact({
      ...where,
      candidates: resumeCandidates(claimed.job),
      exclude: spec.checkpoint_exclude,
      signal,
    });
    if (restored) log.say(`Resuming from checkpoint ${restored.checkpointId}`);
    facts.resumed_from = restored?.checkpointId;
    for (const warning of restored?.warnings ?? []) this.warn(warning);
    const resume = {
      resumed: restored?.restoredAnything ?? false,
      latestCheckpointFolder: restored?.latestCheckpointFolder ?? null,
    };
    await workspace.runSetupCommand(resume);

    const checkpointer = new Checkpointer({
      ...where,
      fence: writer.attempt.fence,
      spec,
      settings: host.settings,
      jobDir: workspace.jobDir,
      spoolDir: workspace.spoolDir,
      commitFile: workspace.commitFile,
      restored,
      signal: this.uploads,
      commit: (checkpoint) =>
        writer.writeAndRecord(
          () => commitCheckpoint(host.redis, { ...writer.attempt, checkpoint }),
          this.uploads,
        ),
      reportProblem: (why) => {
        facts.checkpoint_problem = why === null ? undefined : log.masked(why);
      },
      warn: this.warn,
    });
    await checkpointer.prepare();
    signal.throwIfAborted();
    log.endOutput();
    this.stderr = new StderrTail();
    const exit = await this.supervise(await workspace.start(resume), checkpointer);
    return this.conclude(exit, checkpointer, workspace, restored);
  }

  private prepareWorkspace(spec: JobSpec): Promise<Workspace> {
    const { host, claimed, writer, log } = this.parts;
    const { signal } = this.setUp;
    const secrets = requireSecrets(spec, claimed.secrets);
    return withDependencies(host, spec, signal, async (dependencies) => {
      this.workspace = host.runtime.createWorkspace({
        jobId: writer.attempt.job_id,
        fence: writer.attempt.fence,
        spec,
        gpus: claimed.claim.slot.gpus,
        secrets,
        uploadedDataset: claimed.job.dataset ?? null,
        dependencies,
        signal,
        log: log.say,
        onOutput: (source, chunk) => {
          log.output(source, chunk);
          if (source === 'stderr') this.stderr.add(chunk);
        },
      });
      await this.workspace.prepare();
      return this.workspace;
    });
  }

  private async supervise(script: ScriptProcess, checkpointer: Checkpointer): Promise<ScriptExit> {
    const { host, claimed, log, facts, interruptions } = this.parts;
    const exited = new AbortController();
    const running = { script, checkpointer, exited: exited.signal, say: log.say };
    facts.script_started = true;
    host.beat();
    checkpointer.watch(script);
    for (const fatal of [this.setUp.signal, this.uploads]) {
      if (fatal.aborted) script.kill();
      fatal.addEventListener('abort', () => script.kill(), { signal: exited.signal });
    }
    void interruptions.stopped.then((why) => {
      if (exited.signal.aborted) return;
      log.say(`The job ${why}: stopping the script`);
      return stopScript(running, host.settings.stopGraceMs);
    });
    void interruptions.handOffBy.then((deadline) =>
      exited.signal.aborted ? undefined : handOffScript(running, deadline),
    );

    const exit = await script.exited;
    exited.abort();
    this.occupiesSlot = false;
    facts.script_exited = true;
    // The time-out ends here, not after the final upload.
    if (claimed.job.timeout_ms) host.beat();
    log.endOutput();
    return exit;
  }

  private async conclude(
    exit: ScriptExit,
    checkpointer: Checkpointer,
    workspace: Workspace,
    restored: Restored | null,
  ): Promise<Ending> {
    const { interruptions, log } = this.parts;
    this.uploads.throwIfAborted();
    if (interruptions.isStopped)
      return { outcome: { kind: 'stopped' }, checkpoint: await checkpointer.finish('crashed') };
    // A machine that shuts down may signal the script along with its worker.
    if (exit.stoppedByBaton || (interruptions.isHandingOff && exit.signal === 'SIGTERM')) {
      const leftWhole = exit.signal === null || exit.signal === 'SIGTERM';
      return {
        checkpoint: await checkpointer.finish(leftWhole ? 'stopped' : 'killed'),
        outcome: this.drained(),
      };
    }
    if (exit.code === 0) {
      const checkpoint = await checkpointer.finish('completed');
      return { outcome: await this.completed(workspace), checkpoint };
    }

    // Running out of time for what it left does not undo its failure.
    const checkpoint = await checkpointer.finish('crashed').catch(() => null);
    const hint =
      restored?.restoredAnything && !checkpointer.savedAnything ? this.retryHint(restored.checkpointId) : '';
    const error = log.masked(describeExit('the script', exit, this.stderr.text())) + hint;
    log.say(describeExit('The script', exit, ''));
    const error_code = exit.outOfMemory ? 'out_of_memory' : 'script_failed';
    return { outcome: { kind: 'failed', error_code, error, exit_code: exit.code }, checkpoint };
  }

  private retryHint(resumedFrom: string): string {
    const { job } = this.parts.claimed;
    const candidates = resumeCandidates(job);
    const before = candidates[candidates.indexOf(resumedFrom) + 1];
    const remedy = before
      ? `retry from the checkpoint before: baton retry ${job.job_id} --checkpoint ${before}`
      : 'submit the job again: there is no checkpoint before it to retry from.';
    return `\nIt had resumed from checkpoint ${resumedFrom} and saved nothing since. If that checkpoint is the cause, ${remedy}`;
  }

  private async completed({ jobDir, outputDir }: Workspace): Promise<AttemptOutcome> {
    const { host, writer, log } = this.parts;
    const value = await readResultValue({
      jobDir,
      outputDir,
      maxDepth: host.settings.maxJsonDepth,
      masked: log.masked,
      warn: this.warn,
    });
    const result = value === null ? undefined : JSON.stringify(value);
    if (Buffer.byteLength(result ?? '') <= RESULT_IN_REDIS_BYTES) return { kind: 'completed', result };
    const result_key = layout.result(writer.attempt.job_id, writer.attempt.fence);
    await outlastOutage(() => storeResult(host.store, result_key, value, this.uploads), this.uploads);
    return { kind: 'completed', result_key };
  }

  private drained(): AttemptOutcome {
    const late = this.parts.interruptions.outOfTime.aborted ? ', and ran out of time to upload' : '';
    return { kind: 'drained', reason: `its worker handed it off${late}` };
  }

  private async outcomeOf(error: unknown): Promise<AttemptOutcome> {
    const { host, log, interruptions } = this.parts;
    if (interruptions.isStopped) return { kind: 'stopped' };
    if (this.setUp.signal.aborted || interruptions.outOfTime.aborted) return this.drained();

    const message = log.masked(messageOf(error));
    log.endOutput();
    log.say(message.split('\n')[0] ?? '');
    if (error instanceof JobFailure)
      return { kind: 'failed', error_code: error.code, error: message, exit_code: error.exitCode };
    // Anything else is the worker's fault only if its own check agrees, or a bad job would go round for ever.
    const fault = error instanceof WorkerFault ? message : await host.runtime.check();
    if (fault) {
      await host.setAside(fault);
      return { kind: 'released', reason: fault };
    }
    const error_code = this.parts.facts.script_started ? 'checkpoint_failed' : 'setup_failed';
    return { kind: 'failed', error_code, error: `The attempt failed on ${host.workerId}: ${message}` };
  }

  private readonly warn = (text: string): void => {
    const { facts, log } = this.parts;
    const warning = log.masked(text).replaceAll('\n', ' ');
    if (facts.warnings.includes(warning) || facts.warnings.length >= WARNINGS_KEPT) return;
    facts.warnings.push(warning);
    log.say(`Warning: ${warning}`);
  };
}
