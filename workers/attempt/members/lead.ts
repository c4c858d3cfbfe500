import type { AttemptOutcome } from '../../../shared/contracts/attempt-report.js';
import type { Member } from '../../../shared/contracts/members.js';
import { pause, unlessAborted } from '../../../shared/runtime/waiting.js';
import { CannotStartYet } from '../../failures.js';
import type { NodePlace } from '../../nodes/launcher-variables.js';
import { type Remote, unheeded } from '../../nodes/services.js';
import type { ScriptProcess } from '../../process/script-process.js';
import type { AttemptContext } from '../context/attempt-context.js';
import { reservePort } from '../workspace/ports.js';
import { jointOutcome, type MemberReport } from './joint-outcome.js';
import { MemberStatuses } from './member-statuses.js';
import {
  type End,
  MEMBERS,
  type MemberService,
  Membership,
  SCRIPTS,
  type ScriptHandles,
} from './membership.js';

/** How long the member whose failure it was gets to exit by itself, after another has failed for lack of it. */
const WAIT_FOR_CAUSE_MS = 1000;

/** Rank 0. It starts all members together, ends them together, and speaks for them to the control plane. */
export class Lead extends Membership {
  readonly statuses: MemberStatuses;
  private readonly members = this.crew.servicesNamed<MemberService>(MEMBERS);
  private readonly scripts = this.crew.servicesNamed<ScriptHandles>(SCRIPTS);
  /** By rank, for those that have come. Undefined for one that was lost first. */
  private readonly reports = new Map<number, Promise<MemberReport | undefined>>();
  /** In the order in which they came. */
  private readonly ends = new Map<number, End>();
  private readonly losses = new Map<number, string>();
  private whyAllEnd: string | undefined;
  /** Baton is stopping every script, and one that exits first must not cut another's save short. */
  private isStopping = false;
  private releasePort: (() => void) | undefined;

  constructor(context: AttemptContext, members: Member[]) {
    super(context, members);
    this.statuses = new MemberStatuses(context, this.crew);
    this.crew.onLoss = (rank, cause) => {
      this.losses.set(rank, cause);
      this.endAll(`${this.crew.nameOf(rank)} is lost: ${cause}`);
      this.noteEnd(rank, { isClean: false, followsPeer: false });
    };
    this.follow(0);
  }

  async meet(signal: AbortSignal): Promise<NodePlace> {
    const addresses = await this.crew.gather((rank) => this.follow(rank), signal);
    const { port, release } = await reservePort();
    this.releasePort = release;
    for (const member of this.members) unheeded(member.takePlace({ addresses, masterPort: port }));
    return this.place.promise;
  }

  override async untilAllReady(restoredId: string | null, signal: AbortSignal): Promise<void> {
    const started = super.untilAllReady(restoredId, signal);
    unheeded(started);
    const restored = await unlessAborted(
      Promise.all(this.members.map((member) => member.untilReady())),
      signal,
    );
    // Damage may lie in a pack that only some members need to read.
    const oldest = this.context.claimed.job.checkpoints.findLast(({ id }) => restored.includes(id))?.id;
    if (new Set(restored).size > 1)
      throw new CannotStartYet(
        `${this.crew.nameOf(restored.indexOf(oldest ?? null))} found the newest checkpoint damaged, so all nodes go back to ${oldest}`,
        undefined,
        oldest,
      );
    for (const member of this.members) unheeded(member.start());
    await started;
  }

  /** Signals go to every member's script. */
  override join(script: ScriptProcess, handles: ScriptHandles): ScriptProcess {
    const others = this.scripts.slice(1);
    const stopAll = (how: 'terminate' | 'kill'): void => {
      this.isStopping = true;
      for (const member of others) unheeded(member[how]());
      script[how]();
    };
    return {
      ...super.join(script, handles),
      handlesTermination: async () =>
        (
          await Promise.all(this.scripts.map((member) => member.handlesTermination().catch(() => false)))
        ).some(Boolean),
      // Only SIGTERM pauses several nodes. None gets it before all are held, or one could tell another to start saving.
      whilePaused: (work) =>
        script.whilePaused(async () => {
          await Promise.allSettled(others.map((member) => member.holdForSigterm()));
          await work();
        }),
      terminate: () => stopAll('terminate'),
      kill: () => stopAll('kill'),
    };
  }

  async sayStacksOfOthers(): Promise<void> {
    await Promise.allSettled(this.scripts.slice(1).map((member) => member.sayStacks()));
  }

  override untilOthersReported(): Promise<unknown> {
    return Promise.all([...this.reports].flatMap(([rank, report]) => (rank === 0 ? [] : report)));
  }

  async conclude(own: AttemptOutcome): Promise<AttemptOutcome> {
    this.report(own);
    this.crew.closeDoor();
    const reports = (await Promise.all(this.reports.values())).flatMap((report) => report ?? []);
    if (own.kind === 'failed' && own.error_code === 'checkpoint_failed')
      await Promise.all(reports.map((report) => this.amendIfOutOfTime(report)));
    const order = [...this.ends.keys()];
    reports.sort((a, b) => order.indexOf(a.rank) - order.indexOf(b.rank));
    // What a member says before it is lost stands, unless its output was still needed.
    const lost = [...this.losses].find(([rank]) => {
      const kind = reports.find((report) => report.rank === rank)?.outcome.kind;
      return kind === undefined || (kind === 'completed' && own.kind !== 'completed');
    });
    if (!lost) return jointOutcome(reports, this.context.interruptions.handOff.request?.reason);
    const [rank, cause] = lost;
    const reason = `${this.crew.nameOf(rank)} was lost: ${cause}`;
    return { kind: 'released', error_code: 'worker_lost', reason, rank };
  }

  /** No member's lines are taken once the outcome is recorded. */
  async finish(outcome: AttemptOutcome, record: () => Promise<void>): Promise<AttemptOutcome['kind']> {
    const others = this.members.slice(1);
    const closing = Promise.allSettled(others.map((member) => member.closeLog()));
    await unlessAborted(closing, this.context.uploads).catch(() => {});
    this.awaitsRecord = true;
    await record();
    for (const member of others) unheeded(member.noteRecorded(outcome.kind));
    // Lets those calls leave before the links are closed.
    await pause(0);
    return outcome.kind;
  }

  override close(): void {
    this.releasePort?.();
    super.close();
  }

  /** A member reports before it uploads its last part. If its worker must leave first, that is no fault of the job's. */
  private async amendIfOutOfTime(report: MemberReport): Promise<void> {
    if (report.outcome.kind !== 'completed') return;
    const outcome = await this.members[report.rank]?.outcomeIfOutOfTime().catch(() => undefined);
    if (outcome) Object.assign(report, { outcome, wasAskedToHandOff: true });
  }

  private follow(rank: number): void {
    const member = this.members[rank] as Remote<MemberService>;
    const name = this.crew.nameOf(rank);
    const report = member.untilReported().then(
      (report): MemberReport => ({ ...report, rank, name }),
      () => undefined,
    );
    this.reports.set(rank, report);
    unheeded(member.untilEnded().then((end) => this.noteEnd(rank, end)));
    if (rank > 0) void this.statuses.keepAsking(rank, member);
    if (this.whyAllEnd) unheeded(member.endForPeer(this.whyAllEnd));
  }

  private noteEnd(rank: number, end: End): void {
    if (!this.ends.has(rank)) this.ends.set(rank, end);
    if (!end.isClean && !this.isStopping) {
      const why = `${this.crew.nameOf(rank)} has ${end.followsPeer ? 'lost touch with another' : 'ended'}`;
      if (end.followsPeer) void pause(WAIT_FOR_CAUSE_MS).then(() => this.endAll(why));
      else this.endAll(why);
    }
    if (this.ends.size < this.crew.size) return;
    const areAllClean = [...this.ends.values()].every(({ isClean }) => isClean);
    for (const member of this.members) unheeded(member.noteAllEnded(areAllClean));
  }

  private endAll(why: string): void {
    this.whyAllEnd ??= why;
    for (const member of this.members.slice(1)) unheeded(member.endForPeer(this.whyAllEnd));
    this.endForPeer(this.whyAllEnd);
  }
}
