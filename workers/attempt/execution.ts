import type { AttemptFacts } from '../../shared/contracts/attempt-report.js';
import type { JobSpec } from '../../shared/contracts/submission.js';
import { pause } from '../../shared/runtime/waiting.js';
import { CannotStartYet } from '../failures.js';
import type { NodePlace } from '../nodes/launcher-variables.js';
import type { JobAccess } from '../process/job-access.js';
import type { ScriptExit } from '../process/script-process.js';
import { type AttemptContext, warn } from './context/attempt-context.js';
import { type FinalReport, outcomeOfError, reportOfExit } from './final-report.js';
import { withDependencies } from './job-dependencies.js';
import { readSpec, requireSecrets } from './job-inputs.js';
import type { Membership } from './members/membership.js';
import { adoptedSave } from './resume/adopted-save.js';
import { restoreOutput } from './resume/restore-output.js';
import { ScriptWatchers } from './script-watchers.js';
import { superviseScript } from './supervise-script.js';
import type { Workspace } from './workspace/node-runtime.js';

/** What a script's next save is expected to be like. */
export interface NextSave {
  bytes: number;
  costMs: number;
  /** False until the script has saved on this worker. */
  isKnown: boolean;
}

/** Takes a claimed attempt through its stages, from an empty folder to its final report. */
export class Execution {
  /** It has a slot and GPUs of this worker in use. */
  occupiesSlot = false;
  exit: ScriptExit | undefined;
  /** On `performance.now()`. */
  exitedAt: number | undefined;
  private hasFetched = false;
  private workspace: Workspace | undefined;
  private watchers: ScriptWatchers | undefined;
  /**
   * Ends the set-up, or kills the script once that runs. So a stop or a hand-off aborts it only before the script
   * starts.
   */
  private readonly setUp = new AbortController();

  constructor(
    private readonly context: AttemptContext,
    private readonly membership: Membership | undefined,
  ) {
    const { calls, interruptions, facts } = context;
    calls.signal.addEventListener('abort', () => this.setUp.abort(calls.signal.reason));
    interruptions.endedByPeer.addEventListener('abort', () => this.setUp.abort());
    void interruptions.stopped.then(() => facts.script_started || this.setUp.abort());
    interruptions.handOff.onAsked(() => this.beginHandOff());
  }

  /** Its folder must outlast the recording of its outcome. */
  get hasOnlyCopy(): boolean {
    return this.workspace?.onlyCopy.isMarked ?? false;
  }

  /** From when its folder exists until its script has exited. */
  get access(): JobAccess | undefined {
    return this.exit ? undefined : this.workspace?.access;
  }

  /** The attempt's facts, with those that change by the clock, such as how long the script has been silent. */
  get facts(): AttemptFacts {
    return this.watchers?.addTo(this.context.facts) ?? this.context.facts;
  }

  /** Undefined unless its script runs. */
  get nextSave(): NextSave | undefined {
    const { watchers } = this;
    if (!watchers || !this.context.facts.script_started || this.exit) return undefined;
    return { ...watchers.checkpointer.nextSave, costMs: watchers.saves.costMs };
  }

  /** The result of a script that has completed counts as output too. */
  async hasUnsavedOutput(): Promise<boolean> {
    const { watchers } = this;
    if (!watchers || !this.context.facts.script_started) return false;
    if (this.hasOnlyCopy || (await watchers.checkpointer.hasUnsavedOutput())) return true;
    return watchers.strays.hasWarned;
  }

  /** Throws only if the attempt is abandoned. */
  async run(): Promise<FinalReport> {
    const own = await this.execute().catch(async (error): Promise<FinalReport> => {
      this.context.calls.signal.throwIfAborted();
      return { outcome: await outcomeOfError(this.context, error, this.setUp.signal), checkpoint: null };
    });
    const outcome = (await this.membership?.conclude(own.outcome)) ?? own.outcome;
    this.context.calls.signal.throwIfAborted();
    const { checkpoint } = own;
    if (outcome.kind === 'completed') this.workspace?.reuse.leaveNothing();
    if (outcome.kind === 'completed' || !this.hasOnlyCopy) return { outcome, checkpoint };
    const where = `The output is not in the store. It stays on ${this.context.host.workerId}, in ${this.keptPath}`;
    warn(this.context, where);
    if (outcome.kind === 'failed') outcome.error += `\n${where}`;
    if (outcome.kind === 'drained') outcome.reason += `. ${where}`;
    return { outcome, checkpoint };
  }

  /** Call it once Redis has recorded the completion. The folder may then be deleted, unless it has unstored strays. */
  async noteCompleted(): Promise<void> {
    if (!this.watchers?.strays.hasUnstored) await this.workspace?.onlyCopy.unmark();
  }

  /** Gives the job back, unless all that it needs from the store is here. */
  releaseIfFetching(why: string): void {
    if (!this.hasFetched) this.setUp.abort(new CannotStartYet(why));
  }

  /** Kills whatever still runs, and deletes the attempt's folder unless it holds the only copy of the output. */
  async cleanUp(): Promise<void> {
    await this.watchers?.close();
    await this.workspace?.remove();
    this.occupiesSlot = false;
    const { host, calls } = this.context;
    if (this.hasOnlyCopy)
      host.log.warn(
        { job_id: calls.task.job_id, path: this.keptPath },
        'kept output that is not in the store',
      );
  }

  private beginHandOff(): void {
    const { host, interruptions, facts, log } = this.context;
    const { request, whenCalledOff } = interruptions.handOff;
    if (facts.script_exited || !request) return;
    log.say(request.announcement ?? `This job is being handed off: ${request.reason}`);
    whenCalledOff.addEventListener('abort', () =>
      log.say('The hand-off is called off, and the script goes on'),
    );
    // Dispatch must hear of the cause before the job is back, or it could put the job here again.
    host.beat();
    if (facts.script_started) return;
    interruptions.handOff.makeFinal();
    this.setUp.abort();
  }

  private get keptPath(): string | undefined {
    return this.workspace?.onlyCopy.keptPathOf(this.workspace.outputDir);
  }

  private async execute(): Promise<FinalReport> {
    const { host, claimed, log } = this.context;
    const { signal } = this.setUp;
    const { membership } = this;
    const place = await membership?.meet(signal);
    while (!host.hasRoomFor(claimed.slot) && !signal.aborted) await pause(20, signal);
    this.occupiesSlot = true;
    const spec = await readSpec(this.context, signal);
    const workspace = await this.prepareWorkspace(spec, place);
    this.context.facts.python = workspace.python;
    const restored = await restoreOutput(this.context, spec, workspace, signal);
    this.hasFetched = true;
    const resume = {
      resumed: restored?.restoredAnything ?? false,
      latestCheckpointFolder: restored?.latestCheckpointFolder ?? null,
      written: restored?.written,
      adoptedSave: await adoptedSave(spec, restored?.written ?? []),
    };
    const watchers = new ScriptWatchers(this.context, spec, workspace, restored, membership);
    this.watchers = watchers;
    await watchers.beforeSetUp();
    await workspace.runSetupCommand(resume);
    await watchers.beforeScript();
    await membership?.untilAllReady(restored?.checkpointId ?? null, signal);
    signal.throwIfAborted();

    log.startScriptOutput();
    const script = watchers.takeScript(await workspace.start(resume));
    const exit = await superviseScript(this.context, script, watchers, signal, workspace.gpus.broken);
    this.exit = exit;
    this.exitedAt = performance.now();
    this.occupiesSlot = false;
    return watchers.conclude(await reportOfExit(this.context, { exit, watchers, workspace, restored }));
  }

  private prepareWorkspace(spec: JobSpec, place: NodePlace | undefined): Promise<Workspace> {
    const { host, claimed, calls, log } = this.context;
    const { signal } = this.setUp;
    const secrets = requireSecrets(spec, claimed.secrets);
    return withDependencies(this.context, spec, signal, async (dependencies) => {
      this.workspace = host.runtime.createWorkspace({
        jobId: calls.task.job_id,
        fence: calls.task.fence,
        owner: claimed.job.owner,
        spec,
        place,
        store: this.context.store,
        gpus: claimed.slot.gpus,
        secrets,
        uploadedDataset: claimed.job.dataset ?? null,
        dependencies,
        signal,
        log: log.say,
        warn: (text) => warn(this.context, text),
        onOutput: (source, chunk) => {
          log.output(source, chunk);
          if (source === 'stderr') this.membership?.errors.add(chunk);
          this.watchers?.hangs.silence.noteOutput();
        },
      });
      await this.workspace.prepare();
      return this.workspace;
    });
  }
}
