import type { AttemptOutcome } from '../../../shared/contracts/attempt-report.js';
import type { Member } from '../../../shared/contracts/members.js';
import { Deferred, unlessAborted } from '../../../shared/runtime/waiting.js';
import { Crew } from '../../nodes/crew.js';
import type { NodePlace } from '../../nodes/launcher-variables.js';
import type { ScriptExit, ScriptProcess } from '../../process/script-process.js';
import type { AttemptContext } from '../context/attempt-context.js';
import { ErrorLines } from './error-lines.js';
import type { OwnReport } from './joint-outcome.js';

export const MEMBERS = 'members';
export const SCRIPTS = 'scripts';

/** A member's script has exited, or its set-up has ended without one. */
export interface End {
  /** It exited with 0 by itself. */
  isClean: boolean;
  followsPeer: boolean;
}

export interface MemberStatus {
  /** Its worker wants the job gone. */
  handOff: { reason: string; scriptMs: number; uploadsMs: number | null } | undefined;
  /** Changes whenever its script prints or saves. */
  lastOutputAt: number | undefined;
  warnings: string[];
  checkpointProblem: string | undefined;
}

/** What rank 0 needs of a member's running script. */
export interface ScriptHandles {
  handlesTermination(): Promise<boolean>;
  /** Resolves once the script is held still and its output has been looked at. It stays so until `terminate`. */
  holdForSigterm(): Promise<void>;
  terminate(): void;
  kill(): void;
  sayStacks(): Promise<void>;
  lastOutputAt(): number | undefined;
}

/** What every member does for rank 0, in the order of an attempt. */
export interface MemberService {
  status(): MemberStatus;
  takePlace(place: Omit<NodePlace, 'rank'>): void;
  /** Gives the checkpoint that it has restored. */
  untilReady(): Promise<string | null>;
  start(): void;
  untilEnded(): Promise<End>;
  endForPeer(why: string): void;
  noteAllEnded(areAllClean: boolean): void;
  untilReported(): Promise<OwnReport>;
  /** The outcome of its hand-off, if the time for that is up. It then uploads nothing, whatever it has reported. */
  outcomeIfOutOfTime(): AttemptOutcome | undefined;
  closeLog(): Promise<void>;
  noteRecorded(outcome: AttemptOutcome['kind']): void;
}

/** This worker's part in an attempt on several nodes. */
export abstract class Membership {
  readonly crew: Crew;
  readonly errors = new ErrorLines();
  /** Its script has exited with 0 by itself. */
  isDone = false;
  /**
   * Set while it waits for the outcome to be recorded. A heartbeat's verdict `finished` is then expected, and does not
   * abandon the attempt.
   */
  awaitsRecord = false;
  protected readonly place = new Deferred<NodePlace>();
  protected readonly mayCloseLog = new Deferred<void>();
  protected readonly logClosed = new Deferred<void>();
  /** Undefined if rank 0 is lost. */
  protected readonly recorded = new Deferred<AttemptOutcome['kind'] | undefined>();
  private readonly ready = new Deferred<string | null>();
  private readonly started = new Deferred<void>();
  private handles: ScriptHandles | undefined;
  private readonly ended = new Deferred<End>();
  private readonly allEnded = new Deferred<void>();
  private readonly reported = new Deferred<OwnReport>();

  constructor(
    protected readonly context: AttemptContext,
    members: Member[],
  ) {
    const { host, calls } = context;
    this.crew = new Crew({
      ...{ members, rank: calls.task.rank, settings: host.settings },
      meet: async (point, signal) =>
        (await calls.make((task) => host.link.meet({ task, point }, signal), signal)).point,
    });
    this.crew.offer(MEMBERS, this.service());
    calls.signal.addEventListener('abort', () => {
      this.close();
      this.allEnded.resolve();
    });
  }

  /** Finds the other members. Throws MembersUnreachable. */
  abstract meet(signal: AbortSignal): Promise<NodePlace>;

  /** Takes this member's outcome, and gives the one to go on with once all have theirs. */
  abstract conclude(outcome: AttemptOutcome): Promise<AttemptOutcome>;

  /** Call it once the log is closed. `record` tells the control plane. Gives what was recorded. */
  abstract finish(outcome: AttemptOutcome, record: () => Promise<void>): Promise<AttemptOutcome['kind']>;

  async untilAllReady(restoredId: string | null, signal: AbortSignal): Promise<void> {
    this.ready.resolve(restoredId);
    await unlessAborted(this.started.promise, signal);
  }

  /** The script as the rest of the attempt sees it: it counts as running until every member's has ended. */
  join(script: ScriptProcess, handles: ScriptHandles): ScriptProcess {
    this.handles = handles;
    this.crew.offer(SCRIPTS, handles);
    const exited = script.exited.then(async (exit): Promise<ScriptExit> => {
      this.isDone = exit.code === 0 && !exit.signalledByBaton && !exit.signalledFromOutside;
      this.ended.resolve({ isClean: this.isDone, followsPeer: Boolean(this.errors.blame.followsPeer) });
      await this.allEnded.promise;
      return exit;
    });
    return { ...script, exited };
  }

  /** Only rank 0 hears from the others. */
  async untilOthersReported(): Promise<unknown> {
    return undefined;
  }

  close(): void {
    this.crew.close();
  }

  protected report(outcome: AttemptOutcome): void {
    const { ownError, followsPeer } = this.errors.blame;
    this.crew.stopOffering();
    this.ended.resolve({ isClean: false, followsPeer: false });
    this.reported.resolve({
      outcome,
      followsPeer,
      ownError: ownError && this.context.log.masked(ownError),
      wasAskedToHandOff: this.context.interruptions.handOff.isAsked,
    });
  }

  protected endForPeer(why: string): void {
    const { interruptions, log } = this.context;
    if (this.ended.isResolved || interruptions.endedByPeer.aborted) return;
    log.say(`This node stops too: ${why}`);
    interruptions.endForPeer();
  }

  protected noteAllEnded(areAllClean: boolean): void {
    if (this.isDone && !areAllClean && !this.allEnded.isResolved) this.context.interruptions.endForPeer();
    this.allEnded.resolve();
  }

  private service(): MemberService {
    return {
      status: () => this.status(),
      takePlace: (place) => {
        this.crew.closeDoor();
        this.place.resolve({ ...place, rank: this.crew.rank });
      },
      untilReady: () => this.ready.promise,
      start: () => this.started.resolve(),
      untilEnded: () => this.ended.promise,
      endForPeer: (why) => this.endForPeer(why),
      noteAllEnded: (areAllClean) => this.noteAllEnded(areAllClean),
      untilReported: () => this.reported.promise,
      outcomeIfOutOfTime: () => {
        const { outOfTime, outcomeOfHandOff } = this.context.interruptions;
        return outOfTime.aborted ? outcomeOfHandOff : undefined;
      },
      closeLog: () => {
        this.mayCloseLog.resolve();
        return this.logClosed.promise;
      },
      noteRecorded: (outcome) => this.recorded.resolve(outcome),
    };
  }

  private status(): MemberStatus {
    const { facts, interruptions } = this.context;
    const { request, msLeftForScript: scriptMs, msLeftForUploads: uploadsMs } = interruptions.handOff;
    return {
      handOff: request && {
        reason: request.reason,
        scriptMs,
        uploadsMs: Number.isFinite(uploadsMs) ? uploadsMs : null,
      },
      lastOutputAt: this.handles?.lastOutputAt(),
      warnings: facts.warnings,
      checkpointProblem: facts.checkpoint_problem,
    };
  }
}
