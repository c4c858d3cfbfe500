import { plural } from '../../shared/runtime/units.js';
import type { Crew } from '../nodes/crew.js';
import { allAnswers, type Remote, unheeded } from '../nodes/services.js';
import { FIRST_SAVE_PATIENCE_MS } from './in-step.js';
import type { PartLook, PartService } from './part.js';
import type { Copies, UnionUploads } from './union-uploads.js';

/** For an attempt's first commit, while a member that has not committed shows signs of being about to. */
const LONGEST_HOLD_MS = 30_000;

export type Progress =
  | { kind: 'kept' }
  | { kind: 'dropped'; why: string }
  /** With `holds`, the scripts that have committed must not go on yet. */
  | { kind: 'waiting'; why: string; holds: boolean };

interface Member {
  rank: number;
  part: Remote<PartService>;
  commits: number;
  /** By the number of the commit, oldest first. */
  copies: Map<number, { id: number; addsSomething: boolean }>;
  isUnanswered: boolean;
  /** It had a part in the last save, without committing. */
  savesSilently: boolean;
}

export interface CommitOptions {
  crew: Pick<Crew, 'nameOf'>;
  parts: Remote<PartService>[];
  uploads: Pick<UnionUploads, 'newCopyId' | 'keep' | 'drop'>;
  knownWriters: number[];
  /** Only rank 0 commits, and only once all have saved. That is how auto_resume does it. */
  isVouchedByLead: boolean;
}

/** Joins the members' commits of equal number. A member that never commits is copied while the others wait. */
export class CommitRounds {
  private readonly members: Member[];
  /** The highest number that has been kept or dropped. */
  private decided = 0;
  private kept = 0;
  private holdingSince: number | undefined;

  constructor(private readonly options: CommitOptions) {
    this.members = options.parts.map((part, rank) => ({
      ...{ rank, part, commits: 0, copies: new Map(), isUnanswered: false },
      savesSilently: options.knownWriters.includes(rank),
    }));
  }

  get isUndecided(): boolean {
    return this.members.some(({ copies }) => copies.size > 0);
  }

  /** Undefined if no commit is waiting. `isLast` if no script is left to wait for. */
  async advance(looks: PartLook[], isLast = false): Promise<Progress | undefined> {
    const asking = this.members.filter(({ rank }) => looks[rank]?.hasCommit);
    const [problem] = (await allAnswers(asking.map((member) => this.copyCommit(member)))).filter(Boolean);
    if (!this.isUndecided) return problem ? { kind: 'dropped', why: problem } : undefined;

    const committers = this.members.filter(
      ({ rank, commits, copies }) => copies.size > 0 || (commits > 0 && !looks[rank]?.isDone),
    );
    const last = committers.reduce((a, b) => (b.commits < a.commits ? b : a));
    const number = last.commits;
    // A member may show only after the first round that it commits too.
    const isLate = number === this.kept && committers.some(({ copies }) => copies.has(number));
    if (number <= this.decided && !isLate) {
      const most = Math.max(...committers.map(({ commits }) => commits));
      const why = `${this.options.crew.nameOf(last.rank)} has committed ${plural(number, 'time')}, and another node ${most}`;
      return { kind: 'waiting', why, holds: false };
    }
    if (!isLate && !committers.every(({ copies }) => copies.has(number)))
      return this.dropUpTo(number, problem ?? "a node's commit could not be copied");

    const silent = this.members.filter((member) => !committers.includes(member));
    if (silent.length === 0) return this.keep(number);
    if (committers.some(({ commits }) => commits > number))
      return this.dropUpTo(number, 'a script went on before its commit was answered');
    return (!isLast && this.waitFor(silent, looks, number)) || this.joinSilent(silent, committers, number);
  }

  answerAll(): void {
    for (const member of this.members.filter(({ isUnanswered }) => isUnanswered)) {
      member.isUnanswered = false;
      unheeded(member.part.answer());
    }
  }

  /** Returns why it could not be copied, if so. */
  private async copyCommit(member: Member): Promise<string | undefined> {
    const { uploads, crew } = this.options;
    const [number, id] = [++member.commits, uploads.newCopyId()];
    member.isUnanswered = true;
    if (number <= this.decided && number !== this.kept) {
      await member.part.takeCommit();
      return undefined;
    }
    const { problem, addsSomething = false } = await member.part.copy({ copy: id, terms: 'commit' });
    if (problem) return `on ${crew.nameOf(member.rank)}, ${problem}`;
    // A member that runs ahead keeps its oldest copy, which the others will reach, and its newest, which may be its last.
    for (const middle of [...member.copies.keys()].slice(1)) this.dropCopy(member, middle);
    member.copies.set(number, { id, addsSomething });
    return undefined;
  }

  private waitFor(silent: Member[], looks: PartLook[], number: number): Progress | undefined {
    if (this.options.isVouchedByLead) return undefined;
    this.holdingSince ??= performance.now();
    const heldMs = performance.now() - this.holdingSince;
    const isFirst = this.decided === 0;
    const isMissing = ({ rank, savesSilently }: Member): boolean => savesSilently && !looks[rank]?.hasSave;
    const awaited = silent.find((member) => {
      const { unsettled, isDone } = looks[member.rank] as PartLook;
      if (isDone) return false;
      return (
        isMissing(member) || (isFirst ? unsettled || heldMs < FIRST_SAVE_PATIENCE_MS : unsettled?.isWriting)
      );
    });
    if (!awaited) return undefined;
    const why = `${this.options.crew.nameOf(awaited.rank)} has not made its part of the save that was committed`;
    if (heldMs < (isFirst ? LONGEST_HOLD_MS : FIRST_SAVE_PATIENCE_MS))
      return { kind: 'waiting', why, holds: true };
    if (!isMissing(awaited)) return undefined;
    for (const member of silent.filter(isMissing)) member.savesSilently = false;
    return this.dropUpTo(number, why);
  }

  private async joinSilent(silent: Member[], committers: Member[], number: number): Promise<Progress> {
    const { uploads, crew, isVouchedByLead } = this.options;
    const problems = await allAnswers(
      silent.map(async (member) => {
        const id = uploads.newCopyId();
        const {
          problem,
          addsSomething = false,
          hasSave = false,
        } = await member.part.copy({ copy: id, terms: 'vouched' });
        member.copies.set(number, { id, addsSomething });
        member.savesSilently = hasSave;
        return problem ? `on ${crew.nameOf(member.rank)}, ${problem}` : [];
      }),
    );
    const [problem] = problems.flat();
    if (problem) return this.dropUpTo(number, problem);
    const mustConfirm = !isVouchedByLead && silent.some(({ savesSilently }) => savesSilently);
    if (mustConfirm && !(await allAnswers(committers.map(({ part }) => part.confirm()))).every(Boolean))
      return this.dropUpTo(number, 'a script went on before its commit was answered');
    return this.keep(number);
  }

  private keep(number: number): Progress {
    const copies = this.members.map((member) => member.copies.get(number));
    for (const member of this.members) member.copies.delete(number);
    const ids: Copies = copies.map((copy) => copy?.id);
    const isKept = !copies.some((copy) => copy?.addsSomething) || this.options.uploads.keep(ids);
    const dropped = this.dropUpTo(number, 'the checkpoint before it could not be stored');
    if (!isKept) return dropped;
    this.kept = number;
    return { kind: 'kept' };
  }

  private dropUpTo(number: number, why: string): Progress {
    for (const member of this.members)
      for (const older of member.copies.keys()) if (older <= number) this.dropCopy(member, older);
    this.decided = Math.max(this.decided, number);
    this.holdingSince = undefined;
    return { kind: 'dropped', why };
  }

  private dropCopy({ part, copies }: Member, number: number): void {
    const copy = copies.get(number);
    copies.delete(number);
    if (copy) unheeded(part.drop(copy.id));
  }
}
