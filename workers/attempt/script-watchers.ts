import type { AttemptFacts, UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';
import type { JobSpec } from '../../shared/contracts/submission.js';
import type { Outage } from '../../shared/runtime/errors.js';
import { Deferred } from '../../shared/runtime/waiting.js';
import { StoreAway } from '../../shared/storage/store.js';
import { Checkpointer } from '../checkpoint/checkpointer.js';
import type { Checkpoints } from '../checkpoint/checkpoints.js';
import type { DatedSave } from '../checkpoint/detect/save-dates.js';
import type { CheckpointerOptions } from '../checkpoint/options.js';
import type { Restored } from '../checkpoint/restore/newest-intact.js';
import type { ScriptProcess } from '../process/script-process.js';
import { CrewCheckpointer } from '../rounds/crew-checkpointer.js';
import { reportOf } from './checkpoint-report.js';
import { type AttemptContext, warn } from './context/attempt-context.js';
import { type Running, sendSigterm } from './end-script.js';
import type { FinalReport } from './final-report.js';
import { HangWatch } from './hang-watch.js';
import { Lead } from './members/lead.js';
import type { Membership } from './members/membership.js';
import { ResumeJudge } from './resume/resume-judge.js';
import { SaveRequests } from './resume/save-requests.js';
import { TestKill } from './resume/test-kill.js';
import { StrayKeeper } from './strays/stray-keeper.js';
import type { Workspace } from './workspace/node-runtime.js';

/** Everything that follows one attempt's script from outside, and what each part tells the others. */
export class ScriptWatchers {
  readonly checkpointer: Checkpoints;
  /** It decides when the script saves and is stopped. On several nodes, only rank 0 does. */
  readonly isInCharge: boolean;
  readonly saves: SaveRequests;
  readonly hangs: HangWatch;
  wasKilledForTest = false;
  /** A hand-off killed the script at the very end of a save. */
  wasKilledAfterSave = false;
  private readonly judge: ResumeJudge | undefined;
  readonly strays: StrayKeeper;
  private readonly testKill: TestKill;
  private readonly lead: Lead | undefined;
  private script: ScriptProcess | undefined;

  constructor(
    private readonly context: AttemptContext,
    spec: JobSpec,
    workspace: Workspace,
    restored: Restored | null,
    private readonly membership: Membership | undefined,
  ) {
    const { host, claimed, calls, log, facts, uploads } = context;
    this.lead = membership instanceof Lead ? membership : undefined;
    this.isInCharge = calls.task.rank === 0;
    this.judge =
      restored && this.isInCharge
        ? new ResumeJudge(context, spec, workspace, restored, this.membership !== undefined)
        : undefined;
    this.saves = new SaveRequests(context, spec, workspace, async (start) =>
      this.judge?.noteTrainingStart(start),
    );
    this.strays = new StrayKeeper(context, workspace);
    this.hangs = new HangWatch(context, spec, workspace, async () => this.lead?.sayStacksOfOthers());
    if (this.lead) this.lead.statuses.onOutput = () => this.hangs.silence.noteOutput();
    this.testKill = new TestKill(spec, claimed.job);
    const options: CheckpointerOptions = {
      store: context.store,
      uplink: host.uplink,
      settings: host.settings,
      jobId: calls.task.job_id,
      fence: calls.task.fence,
      spec,
      jobDir: workspace.jobDir,
      outputDir: workspace.outputDir,
      visibleOutputDir: workspace.outputDirSeenByScript,
      spoolDir: workspace.spoolDir,
      commitFile: workspace.commitFile,
      restored,
      restoredDoubt: claimed.job.checkpoints.find(({ id }) => id === restored?.checkpointId)?.doubt,
      backUpDatabase: (path) => workspace.backUpDatabase(path),
      makeRoom: (bytes) => workspace.makeRoom(bytes),
      signal: uploads,
      commit: (checkpoint, onOutage) => this.commit(checkpoint, onOutage),
      reportProblem: (why) => {
        facts.checkpoint_problem = why === null ? undefined : log.masked(why);
      },
      log: log.say,
      warn: (text) => warn(context, text),
      onWritten: async (written) => {
        this.hangs.silence.noteWritten(written);
        await this.judge?.noteWritten(written);
      },
      onSave: (save, stage) =>
        stage === 'copied' ? this.saves.noteSave(save, this.checkpointer) : this.killIfTesting(save),
    };
    this.checkpointer = membership ? new CrewCheckpointer(options, membership) : new Checkpointer(options);
  }

  /** Adds the facts that change by the clock, and those of the other members. */
  addTo(facts: AttemptFacts): AttemptFacts {
    const own = this.hangs.addTo(facts);
    return this.lead?.statuses.addTo(own) ?? own;
  }

  async beforeSetUp(): Promise<void> {
    await this.judge?.open();
  }

  /** Call it just before the script starts, so that nothing the set-up wrote or read is put down to the script. */
  async beforeScript(): Promise<void> {
    await this.judge?.afterSetUp();
    await Promise.all([this.strays.prepare(), this.checkpointer.prepare()]);
    this.hangs.silence.begin();
  }

  /** Gives the script that has just started, as the attempt is to see it. */
  takeScript(script: ScriptProcess): ScriptProcess {
    const sigtermIsDue = new Deferred<void>();
    this.script =
      this.membership?.join(script, {
        handlesTermination: () => script.handlesTermination(),
        holdForSigterm: () =>
          new Promise((noteHeld, fail) => {
            sendSigterm(script, this.checkpointer, () => {
              noteHeld();
              return sigtermIsDue.promise;
            }).catch(fail);
          }),
        terminate: () => sigtermIsDue.resolve(),
        kill: () => script.kill(),
        sayStacks: () => this.hangs.sayStacks(),
        lastOutputAt: () => this.hangs.silence.lastOutputAt,
      }) ?? script;
    return this.script;
  }

  /** Resolves soon after the script has exited. */
  async watch(running: Running): Promise<void> {
    const { script, exited } = running;
    this.checkpointer.watch(script);
    if (!this.isInCharge) return this.strays.watch(exited);
    await Promise.all([
      this.saves.run(this.checkpointer, exited),
      this.judge?.watch(exited),
      this.strays.watch(exited),
      this.hangs.watch(running),
    ]);
  }

  /** Adds the last findings to the attempt's facts, and stores what the script left outside its output. */
  async conclude(finalReport: FinalReport): Promise<FinalReport> {
    await this.judge?.conclude();
    if (finalReport.outcome.kind === 'completed' && this.isInCharge) this.saves.noteCompletion();
    const [stray, ...more] = await this.strays.find();
    if (!stray) return finalReport;
    if (!this.isInCharge) {
      this.strays.warnOf(stray);
      return finalReport;
    }
    // The machine may be gone before the strays are stored, and they must not cost the checkpoint.
    const early = finalReport.outcome.kind === 'drained' ? finalReport.checkpoint : null;
    if (early) await this.commit(early);
    await this.strays.keep([stray, ...more], finalReport.outcome.kind === 'completed');
    return early ? { ...finalReport, checkpoint: null } : finalReport;
  }

  async close(): Promise<void> {
    this.checkpointer.close();
    await this.judge?.close();
  }

  private async commit(
    checkpoint: UploadedCheckpoint,
    onStoreAway?: (outage: Outage) => void,
  ): Promise<void> {
    const { host, calls, uploads } = this.context;
    await calls.make(
      (task) => host.link.commit({ task, checkpoint: reportOf(checkpoint) }, uploads),
      uploads,
      (outage) => outage instanceof StoreAway && onStoreAway?.(outage),
    );
  }

  private killIfTesting(save: DatedSave): void {
    const { facts, log } = this.context;
    if (!this.isInCharge || facts.script_exited || this.wasKilledForTest || !this.testKill.isDueAfter(save))
      return;
    this.wasKilledForTest = true;
    log.say('The first save is stored: killing the script, to test whether it resumes');
    this.script?.kill();
  }
}
