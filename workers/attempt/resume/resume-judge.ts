import { epochOf } from '../../../shared/contracts/ids.js';
import type { ResumeVerdict } from '../../../shared/contracts/states.js';
import type { JobSpec } from '../../../shared/contracts/submission.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import { quoted } from '../../../shared/runtime/file-names.js';
import { pause } from '../../../shared/runtime/waiting.js';
import { AUTO_SAVES_FOLDER, isAutoSave } from '../../checkpoint/detect/auto-saves.js';
import { type Found, look } from '../../checkpoint/files/listing.js';
import type { Restored } from '../../checkpoint/restore/newest-intact.js';
import { type AttemptContext, warn } from '../context/attempt-context.js';
import type { Workspace } from '../workspace/node-runtime.js';
import { adviceOnResuming } from './advice.js';
import type { TrainingStart } from './auto-resume.js';
import { FileEvidence, type Finding } from './file-evidence.js';
import { RestoredSave } from './restored-save.js';

const LOOK_EVERY_MS = 250;

/** Judges whether the script loaded the restored save. Sets the fact `resume`, and tells the user. */
export class ResumeJudge {
  private readonly save: RestoredSave;
  /** Set for as long as files may yet decide. */
  private evidence: FileEvidence | undefined;
  /** Looks take turns, since each may close descriptors. */
  private looking: Promise<void> = Promise.resolve();

  constructor(
    private readonly context: AttemptContext,
    private readonly spec: JobSpec,
    private readonly workspace: Workspace,
    private readonly restored: Restored,
    isOneOfSeveralNodes: boolean,
  ) {
    this.save = new RestoredSave(restored.written, isOneOfSeveralNodes);
  }

  /** Call it before anything of the job runs. */
  async open(): Promise<void> {
    // With a save of auto_resume, the framework itself reports what it has loaded.
    if (this.autoSave) return;
    this.evidence = new FileEvidence(this.save);
    await this.inTurn(async (evidence) => {
      const finding = await evidence.open(this.workspace.outputDir, this.workspace.spoolDir);
      if (!finding) return;
      await this.announce(finding);
      await this.stopLooking();
    });
  }

  afterSetUp(): Promise<void> {
    return this.inTurn((evidence) => evidence.afterSetUp());
  }

  async watch(exited: AbortSignal): Promise<void> {
    while (this.evidence && !exited.aborted) {
      await this.look(false);
      await pause(LOOK_EVERY_MS, exited);
    }
  }

  /** Must be awaited before Baton copies any of these, as that would count as a read. */
  async noteWritten(written: Found[]): Promise<void> {
    if (written.length === 0) return;
    this.evidence?.noteWritten(written);
    await this.look(false);
  }

  /** A call of `train` or `fit` has begun under auto_resume. */
  async noteTrainingStart(start: TrainingStart): Promise<void> {
    const { facts } = this.context;
    if (start.event === 'resumed') {
      // A finished call that is skipped does not make up for one that was trained again.
      if (start.finished && facts.resume === 'started_over') return;
      this.decide('loaded');
      await this.close();
    } else if (start.passes_over) {
      this.reportStartOver(
        'auto_resume did not load its save, because the model, its settings or its data are not those that were saved',
        "Fix the script's seed, and whatever else it chooses anew on each run",
      );
    } else if (!facts.resume && this.autoSave) {
      if (await look(this.workspace.outputDir, this.autoSave.path)) return this.decide('unknown');
      this.reportStartOver(
        `the script deleted the saves of auto_resume, which lie in ${AUTO_SAVES_FOLDER}/ in its output folder`,
        'Run it with --output-dir . and let it empty a folder below that',
      );
    }
  }

  /** Call it once the script's last writes have been noted. */
  async conclude(): Promise<void> {
    await this.look(true);
    this.context.facts.resume ??= 'unknown';
  }

  close(): Promise<void> {
    return this.inTurn(() => this.stopLooking());
  }

  private look(scriptHasEnded: boolean): Promise<void> {
    return this.inTurn(async (evidence) => {
      const finding = await evidence.weigh(scriptHasEnded);
      if (finding && finding.verdict !== this.context.facts.resume) await this.announce(finding);
      if (finding && finding.verdict !== 'unknown') await this.stopLooking();
    });
  }

  /** No failure to judge may end the job. */
  private inTurn(work: (evidence: FileEvidence) => Promise<void>): Promise<void> {
    this.looking = this.looking
      .then(() => this.evidence && work(this.evidence))
      .catch(async (error) => {
        await this.announce({ verdict: 'unknown', why: messageOf(error) });
        await this.stopLooking().catch(() => {});
      });
    return this.looking;
  }

  private async stopLooking(): Promise<void> {
    const { evidence } = this;
    this.evidence = undefined;
    await evidence?.close();
  }

  private async announce(finding: Finding): Promise<void> {
    const { context, spec } = this;
    if (context.facts.resume === 'loaded') return;
    if (finding.verdict === 'loaded') return this.decide('loaded');
    if (finding.verdict === 'started_over') {
      const what = `it wrote ${quoted(finding.wrote)} without having read the restored ${this.namesOfSave()}`;
      return this.reportStartOver(what, await this.advice());
    }
    const text = `Baton cannot tell whether the script resumes from this checkpoint: ${finding.why}`;
    if (spec.test_resume)
      warn(context, `${text}. The script had saved ${this.namesOfSave()}. ${await this.advice()}.`);
    else context.log.say(text);
    this.decide('unknown');
  }

  /** Any restored file of auto_resume. */
  private get autoSave(): Found | undefined {
    return this.restored.written.find(({ path }) => isAutoSave(path));
  }

  private get savedFiles(): string[] {
    const { newest } = this.save;
    return (newest.length > 0 ? newest : this.restored.written).map(({ path }) => path);
  }

  private namesOfSave(): string {
    const { savedFiles } = this;
    const more = savedFiles.length > 3 ? ` and ${savedFiles.length - 3} more` : '';
    return savedFiles.slice(0, 3).map(quoted).join(', ') + more || 'nothing';
  }

  private advice(): Promise<string> {
    const { spec, workspace, restored } = this;
    const save = this.savedFiles[0] ?? 'checkpoint.pt';
    return adviceOnResuming({ spec, jobDir: workspace.jobDir, written: restored.written, save });
  }

  private reportStartOver(what: string, advice: string): void {
    const { facts, log, calls } = this.context;
    if (facts.resume === 'started_over') return;
    const { checkpointId } = this.restored;
    const ignored = checkpointId.includes(':') ? checkpointId : `${calls.task.job_id}:${checkpointId}`;
    const attempt = epochOf(calls.task.fence);
    const rescue = this.spec.test_resume
      ? ''
      : ` Until the job completes, you can go on from the checkpoint that it ignored: add --resume-from ${ignored}`;
    const warning = log
      .masked(`Attempt ${attempt} started over: ${what}. ${advice}.${rescue}`)
      .replaceAll('\n', ' ');
    log.say(`Warning: ${warning}`);
    this.decide('started_over', warning);
  }

  private decide(verdict: ResumeVerdict, warning?: string): void {
    Object.assign(this.context.facts, { resume: verdict, resume_warning: warning });
    this.context.host.beat();
  }
}
