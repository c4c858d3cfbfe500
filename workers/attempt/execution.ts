import type { JobSpec } from '../../shared/contracts/submission.js';
import { pause } from '../../shared/runtime/waiting.js';
import { commitCheckpoint } from '../../shared/state/attempts/commit-checkpoint.js';
import { Checkpointer } from '../capture/checkpointer.js';
import { type Restored, restoreNewestIntact } from '../capture/resume.js';
import type { ScriptExit } from '../process/script-process.js';
import type { Workspace } from '../workspace/node-runtime.js';
import { type AttemptContext, warn } from './attempt-context.js';
import { type Ending, endingOfExit, outcomeOfError } from './endings.js';
import { CannotStartYet } from './failures.js';
import { readSpec, requireSecrets, resumeCandidates, withDependencies } from './job-inputs.js';
import { superviseScript } from './supervise-script.js';

/** Takes a claimed attempt through its stages, from an empty folder to its ending. */
export class Execution {
  /** It has a slot and GPUs of this worker in use. */
  occupiesSlot = false;
  exit: ScriptExit | undefined;
  private hasFetched = false;
  private workspace: Workspace | undefined;
  /** Ends the set-up. Once the script runs, only being abandoned aborts it: a stop is then more gentle. */
  private readonly setUp = new AbortController();

  constructor(private readonly context: AttemptContext) {
    const { writer, interruptions, facts } = context;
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
      this.context.writer.signal.throwIfAborted();
      return { outcome: await outcomeOfError(this.context, error, this.setUp.signal), checkpoint: null };
    }
  }

  /** Gives the job back, unless all that it needs from the store is here. */
  releaseIfFetching(why: string): void {
    if (!this.hasFetched) this.setUp.abort(new CannotStartYet(why));
  }

  /** Kills whatever still runs, and deletes the attempt's folder. */
  async cleanUp(): Promise<void> {
    await this.workspace?.remove();
    this.occupiesSlot = false;
  }

  private async execute(): Promise<Ending> {
    const { host, claimed, writer, log } = this.context;
    const { signal } = this.setUp;
    while (!host.hasRoomFor(claimed.claim.slot) && !signal.aborted) await pause(20, signal);
    this.occupiesSlot = true;
    const spec = await readSpec(host, writer.attempt.job_id, signal);
    const workspace = await this.prepareWorkspace(spec);
    const restored = await this.restore(spec, workspace);
    this.hasFetched = true;
    const resume = {
      resumed: restored?.restoredAnything ?? false,
      latestCheckpointFolder: restored?.latestCheckpointFolder ?? null,
    };
    await workspace.runSetupCommand(resume);

    const checkpointer = this.createCheckpointer(spec, workspace, restored);
    await checkpointer.prepare();
    signal.throwIfAborted();
    log.startScriptOutput();
    const script = await workspace.start(resume);
    const exit = await superviseScript(this.context, script, checkpointer, signal);
    this.exit = exit;
    this.occupiesSlot = false;
    return endingOfExit(this.context, { exit, checkpointer, workspace, restored });
  }

  private prepareWorkspace(spec: JobSpec): Promise<Workspace> {
    const { host, claimed, writer, log } = this.context;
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
        onOutput: log.output,
      });
      await this.workspace.prepare();
      return this.workspace;
    });
  }

  private async restore(spec: JobSpec, workspace: Workspace): Promise<Restored | null> {
    const { host, claimed, writer, log, facts } = this.context;
    const restored = await restoreNewestIntact({
      store: host.store,
      jobId: writer.attempt.job_id,
      outputDir: workspace.outputDir,
      visibleOutputDir: workspace.outputDirSeenByScript,
      log: log.say,
      candidates: resumeCandidates(claimed.job),
      exclude: spec.checkpoint_exclude,
      signal: this.setUp.signal,
    });
    if (restored) log.say(`Resuming from checkpoint ${restored.checkpointId}`);
    facts.resumed_from = restored?.checkpointId;
    for (const warning of restored?.warnings ?? []) warn(this.context, warning);
    return restored;
  }

  private createCheckpointer(spec: JobSpec, workspace: Workspace, restored: Restored | null): Checkpointer {
    const { host, writer, log, facts, uploads } = this.context;
    return new Checkpointer({
      store: host.store,
      settings: host.settings,
      jobId: writer.attempt.job_id,
      fence: writer.attempt.fence,
      spec,
      jobDir: workspace.jobDir,
      outputDir: workspace.outputDir,
      visibleOutputDir: workspace.outputDirSeenByScript,
      spoolDir: workspace.spoolDir,
      commitFile: workspace.commitFile,
      restored,
      signal: uploads,
      commit: (checkpoint, onOutage) =>
        writer.writeAndRecord(
          () => commitCheckpoint(host.redis, { ...writer.attempt, checkpoint }),
          uploads,
          { onOutage },
        ),
      reportProblem: (why) => {
        facts.checkpoint_problem = why === null ? undefined : log.masked(why);
      },
      log: log.say,
      warn: (text) => warn(this.context, text),
    });
  }
}
