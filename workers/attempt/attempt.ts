import { type Claimed, claimAttempt } from '../../functions/state/attempts/claim-attempt.js';
import { recordOutcome } from '../../functions/state/attempts/record-outcome.js';
import type { AttemptReport, Verdict } from '../../functions/state/fleet/heartbeat.js';
import type { AttemptFacts, AttemptId, Claim, Slot } from '../../shared/contracts/attempt-report.js';
import { epochOf } from '../../shared/contracts/ids.js';
import { messageOf } from '../../shared/runtime/errors.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { Doorbell, outlastOutage } from '../../shared/runtime/waiting.js';
import type { AttemptHost } from './attempt-host.js';
import type { Ending } from './endings.js';
import { Execution } from './execution.js';
import { FencedWriter } from './fenced-writer.js';
import { Interruptions } from './interruptions.js';
import { AttemptLog } from './log/attempt-log.js';

/** One attempt at one job, as its worker sees it: claimed, executed, and reported. */
export class Attempt {
  readonly interruptions = new Interruptions();
  private readonly facts: AttemptFacts = { script_started: false, script_exited: false, warnings: [] };
  private readonly writer: FencedWriter;
  private readonly news = new Doorbell();
  private readonly log: Logger;
  private claim: Claim | undefined;
  private execution: Execution | undefined;

  constructor(
    private readonly host: AttemptHost,
    readonly id: AttemptId,
  ) {
    this.writer = new FencedWriter(host, id);
    this.log = host.log.child({ job_id: id.job_id, epoch: epochOf(id.fence) });
    void this.interruptions.handOffBy.then(this.news.ring);
  }

  get report(): AttemptReport {
    return { ...this.id, facts: this.facts, claim: this.claim };
  }

  /** What its processes are using of the worker. */
  get slotInUse(): Slot | undefined {
    return this.execution?.occupiesSlot ? this.claim?.slot : undefined;
  }

  /** It ended without an outcome, so Redis has yet to hear that its slot is free. */
  get wasAbandoned(): boolean {
    return this.writer.signal.aborted;
  }

  /** Its script ran to its own end, so what it left is worth waiting for. */
  get hasRunToItsEnd(): boolean {
    const exit = this.execution?.exit;
    return exit !== undefined && !exit.stoppedByBaton && !exit.signalledFromOutside;
  }

  hear(verdict: Verdict): void {
    if (verdict === 'superseded') this.abandon('it no longer holds the job');
    if (verdict === 'cancelled') this.interruptions.stop('was cancelled');
    if (verdict === 'timed_out') this.interruptions.stop('timed out');
    if (verdict !== 'in_review') this.news.ring();
  }

  releaseIfFetching(why: string): void {
    this.execution?.releaseIfFetching(why);
  }

  /** Kills the script, and writes nothing more. */
  abandon(why: string): void {
    this.writer.abandon(why);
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
    const { redis, incarnation } = this.host;
    for (let announced = false; ; ) {
      const reply = await outlastOutage(
        () => claimAttempt(redis, { ...this.id, incarnation }),
        this.writer.signal,
      );
      if (reply.status === 'done') return reply;
      if (reply.status === 'fenced') return undefined;
      if (this.interruptions.isHandingOff) {
        await this.record({
          outcome: { kind: 'drained', reason: 'its worker handed it off' },
          checkpoint: null,
        });
        return undefined;
      }
      if (reply.status === 'in_review' && !announced) {
        announced = true;
        this.log.info(
          `a job waits for review: baton approve ${this.id.job_id}, or baton reject ${this.id.job_id}`,
        );
      }
      await this.news.wait(1000, this.writer.signal);
    }
  }

  private async execute(claimed: Claimed): Promise<void> {
    const { host, writer, facts, interruptions } = this;
    this.claim = claimed.claim;
    this.log.info('attempt started');
    const log = new AttemptLog(host, writer, Object.values(claimed.secrets ?? {}));
    log.say(`Attempt ${epochOf(this.id.fence)} on worker ${host.workerId}`);
    const uploads = AbortSignal.any([writer.signal, interruptions.outOfTime]);
    const execution = new Execution({ host, claimed, writer, log, facts, interruptions, uploads });
    this.execution = execution;
    let cleaning: Promise<void> | undefined;
    try {
      const ending = await execution.run();
      if (!execution.holdsOnlyCopy) cleaning = execution.cleanUp();
      // A set-up step may still be running, and must be gone before the slot is given away.
      if (execution.occupiesSlot) await cleaning;
      await log.close(interruptions.outOfTime);
      await this.record(ending);
      await execution.noteRecorded(ending);
      this.log.info({ outcome: ending.outcome.kind }, 'attempt ended');
    } catch (error) {
      this.abandon(messageOf(error));
      await log.close(writer.signal).catch(() => {});
      throw error;
    } finally {
      await (cleaning ?? execution.cleanUp());
    }
  }

  private record(ending: Ending): Promise<void> {
    const { redis, events } = this.host;
    const report = { ...this.id, ...ending, facts: this.facts };
    return this.writer.writeAndRecord(() => recordOutcome(redis, report), this.writer.signal, {
      onWritten: () => events.result(this.id),
    });
  }
}
