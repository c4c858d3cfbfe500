import type { AttemptFacts, Slot } from '../../shared/contracts/attempt-report.js';
import { epochOf } from '../../shared/contracts/ids.js';
import type { Claimed } from '../../shared/protocol/calls.js';
import type { AttemptReport, HandOff, Verdict } from '../../shared/protocol/heartbeat.js';
import type { Assignment } from '../../shared/protocol/task.js';
import { messageOf } from '../../shared/runtime/errors.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { Doorbell, outlastOutage, unlessAborted } from '../../shared/runtime/waiting.js';
import type { JobAccess } from '../process/job-access.js';
import { reportOf } from './checkpoint-report.js';
import { Interruptions } from './context/interruptions.js';
import { Execution, type NextSave } from './execution.js';
import type { FinalReport } from './final-report.js';
import type { AttemptHost } from './host/attempt-host.js';
import { FencedCalls } from './host/fenced-calls.js';
import { AttemptLog } from './log/attempt-log.js';
import { Follower } from './members/follower.js';
import { Lead } from './members/lead.js';
import type { Membership } from './members/membership.js';
import { reviewAdvice } from './review-advice.js';

/** One attempt at one job, as its worker sees it: claimed, executed, and reported. */
export class Attempt {
  readonly interruptions = new Interruptions();
  private readonly facts: AttemptFacts = { script_started: false, script_exited: false, warnings: [] };
  private readonly abandoned = new AbortController();
  private readonly news = new Doorbell();
  private readonly log: Logger;
  private claimed: Claimed | undefined;
  private execution: Execution | undefined;
  private membership: Membership | undefined;

  constructor(
    private readonly host: AttemptHost,
    readonly id: Assignment,
  ) {
    this.log = host.log.child({ job_id: id.job_id, epoch: epochOf(id.fence) });
    this.interruptions.handOff.onAsked(this.news.ring);
  }

  get report(): AttemptReport {
    return { ...this.id, facts: this.execution?.facts ?? this.facts, ticket: this.claimed?.ticket };
  }

  get access(): JobAccess | undefined {
    return this.execution?.access;
  }

  /** What its processes are using of the worker. */
  get slotInUse(): Slot | undefined {
    return this.execution?.occupiesSlot ? this.claimed?.slot : undefined;
  }

  /** It ended without an outcome, so Redis has yet to hear that its slot is free. */
  get wasAbandoned(): boolean {
    return this.abandoned.signal.aborted;
  }

  /** Its script ran to its own end, so what it left is worth waiting for. */
  get hasRunToItsEnd(): boolean {
    const exit = this.execution?.exit;
    return exit !== undefined && !exit.signalledByBaton && !exit.signalledFromOutside;
  }

  /** For how long a hand-off has been storing what its script left. */
  get msUploadingForHandOff(): number {
    const exitedAt = this.execution?.exitedAt;
    const isUploading = exitedAt !== undefined && this.interruptions.handOff.isAsked && !this.hasRunToItsEnd;
    return isUploading ? performance.now() - exitedAt : 0;
  }

  get nextSave(): NextSave | undefined {
    return this.execution?.nextSave;
  }

  async hasUnsavedOutput(): Promise<boolean> {
    return (await this.execution?.hasUnsavedOutput()) ?? false;
  }

  hear(verdict: Verdict, handOff: HandOff | undefined): void {
    this.interruptions.handOff.set(
      'control plane',
      handOff && { reason: handOff.reason, scriptBy: performance.now() + handOff.within_ms },
    );
    if (verdict === 'superseded') this.abandon('it no longer holds the job');
    if (verdict === 'finished' && this.membership?.awaitsRecord === false)
      this.abandon('another of its members has ended it');
    if (verdict === 'cancelled') this.interruptions.stop('was cancelled');
    if (verdict === 'timed_out') this.interruptions.stop('timed out');
    if (verdict !== 'in_review') this.news.ring();
  }

  releaseIfFetching(why: string): void {
    this.execution?.releaseIfFetching(why);
  }

  /** Kills the script, and writes nothing more. */
  abandon(why: string): void {
    this.abandoned.abort(new Error(why));
  }

  /** Resolves, and never rejects, once the outcome is in the store and nothing of the attempt is left here. */
  async run(): Promise<void> {
    try {
      const claimed = await this.untilClaimed();
      if (claimed) await this.execute(claimed);
    } catch (error) {
      this.log.warn({ cause: messageOf(error) }, 'attempt abandoned');
      this.abandon('it failed');
    }
  }

  private async untilClaimed(): Promise<Claimed | undefined> {
    const { link, pass } = this.host;
    const { signal } = this.abandoned;
    for (let announced = false; ; ) {
      const reply = await outlastOutage(() => link.claim({ pass, assignment: this.id }, signal), signal);
      if (reply.status === 'done') return reply;
      if (reply.status === 'fenced' || (this.interruptions.handOff.isAsked && (await this.decline())))
        return undefined;
      if (reply.status === 'in_review' && !announced) {
        announced = true;
        this.log.info(reviewAdvice(this.id.job_id, this.host.settings));
      }
      await this.news.wait(1000, this.abandoned.signal);
    }
  }

  /** False if Redis does not know the attempt yet. */
  private async decline(): Promise<boolean> {
    const { link, pass } = this.host;
    const { signal } = this.abandoned;
    const decline = () => unlessAborted(link.decline({ pass, assignment: this.id }, signal), signal);
    return (await outlastOutage(decline, signal)).status !== 'unknown';
  }

  private async execute(claimed: Claimed): Promise<void> {
    const { host, facts, interruptions } = this;
    this.claimed = claimed;
    const calls = new FencedCalls(host, { ...this.id, ticket: claimed.ticket }, this.abandoned);
    const store = host.storeAccess.objectsFor(calls.task);
    this.log.info('attempt started');
    const log = new AttemptLog(host, calls, Object.values(claimed.secrets ?? {}));
    log.say(`Attempt ${epochOf(this.id.fence)} on worker ${host.workerId}`);
    const uploads = AbortSignal.any([calls.signal, interruptions.outOfTime]);
    const context = { host, claimed, calls, store, log, facts, interruptions, uploads };
    const members = claimed.job.attempts.find(({ fence }) => fence === this.id.fence)?.members;
    const membership = members && new (this.id.rank === 0 ? Lead : Follower)(context, members);
    this.membership = membership;
    const execution = new Execution(context, membership);
    this.execution = execution;
    let cleaning: Promise<void> | undefined;
    try {
      const finalReport = await execution.run();
      if (!execution.hasOnlyCopy) cleaning = execution.cleanUp();
      // A set-up step may still be running, and must be gone before the slot is given away.
      if (execution.occupiesSlot) await cleaning;
      await log.close(interruptions.outOfTime);
      const record = (): Promise<void> => this.record(calls, finalReport);
      const outcome = await (membership?.finish(finalReport.outcome, record) ??
        record().then(() => finalReport.outcome.kind));
      if (outcome === 'completed') await execution.noteCompleted();
      this.log.info({ outcome }, 'attempt ended');
    } catch (error) {
      this.abandon(messageOf(error));
      await log.close(calls.signal).catch(() => {});
      throw error;
    } finally {
      membership?.close();
      await (cleaning ?? execution.cleanUp());
    }
  }

  private async record(calls: FencedCalls, { outcome, checkpoint }: FinalReport): Promise<void> {
    await calls.make((task, signal) =>
      this.host.link.finish(
        {
          task,
          outcome,
          facts: this.report.facts,
          checkpoint: checkpoint ? reportOf(checkpoint) : undefined,
        },
        signal,
      ),
    );
  }
}
