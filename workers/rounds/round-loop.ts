import type { UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';
import type { ScriptEnding } from '../checkpoint/final-checkpoint.js';
import { NOT_COMMITTED } from '../checkpoint/pacing.js';
import type { Persist } from '../checkpoint/pack/upload.js';
import { IDLE_POLL_MS } from '../checkpoint/polling.js';
import type { RunningParts } from '../checkpoint/spooler.js';
import { type Look, WatchLoop } from '../checkpoint/watch-loop.js';
import type { Crew } from '../nodes/crew.js';
import { allAnswers, type Remote } from '../nodes/services.js';
import { CommitRounds } from './commit-rounds.js';
import { InStep } from './in-step.js';
import { type Copied, PARTS, type PartLook, type PartService } from './part.js';
import { unfinishedInUnion } from './unfinished-union.js';
import { UnionUploads } from './union-uploads.js';

/** A script that has committed may be waiting. */
const HOLDING_POLL_MS = 10;

type Storable = Exclude<ScriptEnding, 'killed'>;

/** What may be stored of each member's folder, given how each script ended. Undefined if nothing may. */
function jointEndings(endings: (ScriptEnding | undefined)[]): Storable[] | undefined {
  // Only rank 0 hears from auto_resume, which pauses every rank.
  if (endings[0] === 'parked') return endings.map(() => 'parked');
  if (endings.some((how) => how === undefined || how === 'killed')) return undefined;
  if (endings.includes('crashed')) return endings.map(() => 'crashed');
  if (endings.every((how) => how === 'completed')) return endings.map(() => 'completed');
  return endings.map((how) => (how === 'interrupted' ? how : 'terminated'));
}

/** On rank 0: decides, look by look, when all members copy their output. */
export class RoundLoop extends WatchLoop {
  readonly uploads: UnionUploads;
  private readonly members: Remote<PartService>[];
  private readonly inStep: InStep;
  private readonly commits: CommitRounds;
  private isHolding = false;
  private hasKeptCommit = false;
  private folderCheck: { state: string; why: string | undefined } | undefined;

  constructor(
    private readonly parts: RunningParts,
    private readonly crew: Crew,
  ) {
    super(parts);
    const { restored, spec, jobId } = parts.options;
    const last = restored?.manifest;
    const writers = last?.job_id === jobId && last.nodes === crew.size ? last.writers : undefined;
    this.members = crew.servicesNamed<PartService>(PARTS);
    this.inStep = new InStep(crew.size, writers?.length ? writers : undefined);
    this.uploads = new UnionUploads(parts, crew, this.members, () => this.inStep.writers);
    this.commits = new CommitRounds({
      ...{ crew, parts: this.members, uploads: this.uploads },
      ...{ knownWriters: writers ?? [], isVouchedByLead: Boolean(spec.auto_resume) },
    });
  }

  protected async turn(): Promise<number> {
    const startedAt = Date.now();
    try {
      const looks = await this.lookAtAll(this.listeners.size > 0 || this.isHolding);
      this.tell((await this.joinCommits(looks, startedAt)) ?? (await this.lookForSave(looks, startedAt)));
      return this.isHolding ? HOLDING_POLL_MS : Math.min(...looks.map(({ pollMs }) => pollMs));
    } catch (error) {
      this.commits.answerAll();
      if (this.crew.isWhole) throw error;
      return IDLE_POLL_MS;
    }
  }

  /** Call it once every script is gone and the loop has ended. What it returns is the caller's to commit. */
  async storeFinal(persist: Persist | undefined): Promise<UploadedCheckpoint | null> {
    const endings = jointEndings(await Promise.all(this.members.map((member) => member.ending())));
    if (!endings) return null;
    const [first] = endings;
    const wasSignalled = first === 'terminated' || first === 'interrupted';
    if (wasSignalled) {
      await this.commits.advance(await this.lookAtAll(true), true);
      await Promise.all(this.members.map((member) => member.answer()));
    }
    await this.uploads.untilIdle();

    const looks = await this.lookAtAll(true);
    const hasChanges = looks.some((look) => look.hasChanges);
    if (first !== 'completed' && !hasChanges && !(wasSignalled && this.uploads.doubt)) return null;
    if (wasSignalled && this.parts.options.spec.checkpoint_mode === 'explicit') return null;
    const copy = this.uploads.newCopyId();
    const copied = await Promise.all(
      this.members.map((member, rank) => member.copyLeft({ copy, how: endings[rank] as Storable })),
    );
    const objection =
      this.problemAmong(copied) ??
      (wasSignalled && (await this.objectionTo(looks, endings.includes('interrupted'), true)));
    if (objection) this.parts.options.log(`The last save is not kept on any node: ${objection}`);
    if (objection || !copied.some(({ addsSomething }) => addsSomething)) return null;
    return this.uploads.uploadFinal(
      endings.map(() => copy),
      first !== 'crashed',
      persist,
    );
  }

  private async lookAtAll(isUrgent: boolean): Promise<PartLook[]> {
    const looks = await Promise.all(this.members.map((member) => member.look(isUrgent)));
    this.inStep.note(
      looks.map(({ beat }) => beat),
      performance.now(),
    );
    return looks;
  }

  private async joinCommits(looks: PartLook[], startedAt: number): Promise<Look | undefined> {
    const { pacing, problems } = this.parts;
    const progress = await this.commits.advance(looks);
    this.isHolding = progress?.kind === 'waiting' && progress.holds;
    if (progress) this.hasKeptCommit = progress.kind === 'kept';
    const isLastSave = this.keepsScriptWaiting && (this.hasKeptCommit || progress?.kind === 'waiting');
    if (!this.isHolding && !isLastSave) this.commits.answerAll();
    if (!progress) return undefined;
    if (progress.kind === 'waiting') return this.delayed(startedAt, progress.why);
    if (progress.kind === 'dropped') {
      problems.set('capture', progress.why);
      return { startedAt, saving: true };
    }
    this.inStep.noteEven();
    pacing.noteCapture();
    return { startedAt, saving: false, spooledSaveOf: startedAt };
  }

  private async lookForSave(looks: PartLook[], startedAt: number): Promise<Look> {
    const { options, watcher, pacing } = this.parts;
    const atRest = { startedAt, saving: false };
    for (const [rank, { unsettled }] of looks.entries())
      if (unsettled)
        return this.delayed(startedAt, this.on(rank, unsettled.why), startedAt - unsettled.stuckMs);
    const isEmpty = looks.every((look) => look.isEmpty);
    if (isEmpty || !looks.some(({ hasChanges }) => hasChanges)) {
      pacing.noteNoDelay({ isEmpty });
      return atRest;
    }
    const hasSave = looks.some((look) => look.hasSave);
    if (options.spec.checkpoint_mode === 'explicit') {
      if (hasSave) pacing.noteDelay(NOT_COMMITTED);
      return atRest;
    }
    const restedMs = Math.min(...looks.map(({ changedMsAgo }) => changedMsAgo));
    const objection = await this.objectionTo(looks, restedMs < watcher.patienceMs, false);
    if (objection) return this.delayed(startedAt, objection);

    const dueAt = pacing.dueAt({ hasSave, mayHoldState: looks.some((look) => look.mayHoldState) });
    if (!(hasSave && this.eager) && !(this.uploads.isIdle && performance.now() >= dueAt)) {
      pacing.noteNoDelay();
      return atRest;
    }
    const problem = await this.copyAll();
    if (problem) return this.delayed(startedAt, problem);
    pacing.noteCapture();
    return { ...atRest, spooledSaveOf: hasSave ? startedAt - restedMs : undefined };
  }

  /** Each copies its changes, and then each lists again. Returns why the round is void, if so. */
  private async copyAll(): Promise<string | undefined> {
    const copy = this.uploads.newCopyId();
    const copies = this.members.map(() => copy);
    let isKept = false;
    try {
      const copied = await allAnswers(this.members.map((member) => member.copy({ copy, terms: 'settled' })));
      const problem = this.problemAmong(copied);
      if (problem) return problem;
      const moved = (await allAnswers(this.members.map((member) => member.confirm()))).indexOf(false);
      if (moved >= 0)
        return this.on(moved, 'the script writes again before all nodes have copied the last save');
      isKept = copied.some(({ addsSomething }) => addsSomething) && this.uploads.keep(copies);
      return undefined;
    } finally {
      if (!isKept) this.uploads.drop(copies);
    }
  }

  /** Why the folders, each of them at rest, do not hold one whole save together. */
  private async objectionTo(
    looks: PartLook[],
    mayBeCutShort: boolean,
    isLast: boolean,
  ): Promise<string | undefined> {
    if (!looks.some(({ hasSave }) => hasSave)) return undefined;
    const laggard = this.inStep.laggard(performance.now(), isLast);
    if (laggard !== undefined) return `${this.crew.nameOf(laggard)} has not made its part of the latest save`;
    const state = String([mayBeCutShort, ...looks.map(({ version }) => version)]);
    if (this.folderCheck?.state !== state) {
      const outlines = await Promise.all(this.members.map((member) => member.outline()));
      const why = await unfinishedInUnion(this.parts, this.uploads.union, outlines, mayBeCutShort);
      this.folderCheck = { state, why };
    }
    return this.folderCheck.why;
  }

  private problemAmong(copied: Copied[]): string | undefined {
    const rank = copied.findIndex(({ problem }) => problem);
    return rank < 0 ? undefined : this.on(rank, copied[rank]?.problem ?? '');
  }

  private on(rank: number, why: string): string {
    return `on ${this.crew.nameOf(rank)}, ${why}`;
  }
}
