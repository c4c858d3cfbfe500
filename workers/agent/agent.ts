import type { Slot } from '../../shared/contracts/attempt-report.js';
import type { WorkerMode } from '../../shared/contracts/states.js';
import type { Heartbeat, News, Offer } from '../../shared/protocol/heartbeat.js';
import type { Assignment } from '../../shared/protocol/task.js';
import { jittered, outlastOutage, pause, unlessAborted } from '../../shared/runtime/waiting.js';
import { Attempt } from '../attempt/attempt.js';
import { DRAIN } from '../attempt/context/interruptions.js';
import type { AttemptHost } from '../attempt/host/attempt-host.js';
import { Uplink } from '../checkpoint/pack/uplink.js';
import { type DrainCause, type HandOffNeeds, usualDrain } from '../leaving/drain-plan.js';
import type { Leaver } from '../leaving/leave-in-time.js';
import type { JobAccess } from '../process/job-access.js';
import { Availability } from './availability.js';
import { Drain } from './drain.js';
import { Heartbeats } from './heartbeats.js';
import { OwnHandOffs } from './own-hand-offs.js';
import { SelfCheck } from './self-check.js';

export type Departure = 'drained' | 'replaced';

export interface AgentParts
  extends Omit<AttemptHost, 'beat' | 'beatAndWait' | 'hasRoomFor' | 'setAside' | 'uplink'> {
  /** All of the offer that does not change. */
  offer: Omit<
    Offer,
    'gpus' | 'cpus' | 'ram_gb' | 'disk_free_gb' | 'problem' | 'slots' | 'abilities' | 'cached'
  >;
  /** The shell command of `--available-when`. */
  availableWhen?: string | undefined;
  /** Called for each heartbeat whose token the control plane does not know. */
  onRefused(): void;
}

const ABANDONED_REMEMBERED = 1000;
// A job that is still fetching goes back in the queue after this many BATON_STALL_TIMEOUT_SECONDS without the
// store, since it may be only this worker that is cut off.
const STALLS_BEFORE_RELEASE = 3;
// For a store that passes the worker's check, and yet never takes what a hand-off sends it.
const LONGEST_HAND_OFF_UPLOAD_MS = 3_600_000;

/** Runs the attempts that are assigned to one worker, and does as its heartbeats' replies say. */
export class Agent implements Leaver {
  readonly finished: Promise<Departure>;
  keptAt = performance.now();
  private lastJobAt = performance.now();
  private readonly attempts = new Map<string, { attempt: Attempt; done: Promise<void> }>();
  /**
   * The fences of abandoned attempts. None is begun again, since that would reuse its checkpoints' keys. Any lease that
   * it still has runs out.
   */
  private readonly abandoned = new Set<string>();
  private readonly host: AttemptHost;
  private readonly heartbeats: Heartbeats;
  private readonly selfCheck: SelfCheck;
  private readonly availability: Availability;
  private readonly handOffs: OwnHandOffs;
  private readonly over = new AbortController();
  private finish: (how: Departure) => void = () => {};
  private mode: WorkerMode = 'active';
  private draining: Drain | undefined;
  /** Set from `cordon` until a heartbeat that asks for the cordon has been answered. */
  private wantsCordon = false;
  private pauseTimer: NodeJS.Timeout | undefined;

  constructor(private readonly parts: AgentParts) {
    const subject = {
      describe: () => this.describe(),
      hear: (news: News, sent: Heartbeat) => this.hear(news, sent),
      replaced: () => void this.giveWay(),
      refused: parts.onRefused,
    };
    this.heartbeats = new Heartbeats(parts.link, subject, parts.log);
    this.selfCheck = new SelfCheck(parts, this.heartbeats.beat);
    this.availability = new Availability(parts.availableWhen, parts, () => {
      this.updateHandOffs();
      this.beat();
    });
    this.handOffs = new OwnHandOffs(parts);
    this.host = {
      ...parts,
      uplink: new Uplink(),
      beat: this.heartbeats.beat,
      beatAndWait: () => this.heartbeats.beatAndWait(),
      hasRoomFor: (slot) => this.hasRoomFor(slot),
      setAside: async (reason) => {
        this.selfCheck.report(reason);
        await this.heartbeats.beatAndWait();
      },
    };
    this.finished = new Promise((resolve) => {
      this.finish = resolve;
    });
  }

  /** Resolves once the worker has registered. */
  async start(): Promise<void> {
    await Promise.all([this.selfCheck.check(true), this.availability.check(this.over.signal)]);
    void this.availability.keepChecking(this.over.signal);
    void this.keepWatchingGpus();
    void this.selfCheck.keepChecking(() => this.heartbeats.slowdown, this.over.signal);
    void this.heartbeats.keepBeating(this.parts.settings.heartbeatMs);
    while (!this.over.signal.aborted && !(await this.heartbeats.beatAndWait())) await pause(jittered(200));
    this.keptAt = this.lastJobAt = performance.now();
  }

  beat(): void {
    this.heartbeats.beat();
  }

  /** Safe to repeat: an assignment arrives by the queue and by heartbeat, and its claim decides whether it still stands. */
  take(assignment: Assignment): void {
    const { fence } = assignment;
    if (this.attempts.has(fence) || this.abandoned.has(fence) || this.over.signal.aborted) return;
    const attempt = new Attempt(this.host, assignment);
    this.handOffs.applyTo(attempt, this.availability.problem);
    const done = attempt.run().then(() => {
      this.attempts.delete(fence);
      this.lastJobAt = performance.now();
      if (!attempt.wasAbandoned) return;
      const [oldest = ''] = this.abandoned.add(fence);
      if (this.abandoned.size > ABANDONED_REMEMBERED) this.abandoned.delete(oldest);
      this.beat();
    });
    this.attempts.set(fence, { attempt, done });
  }

  /** The way into an attempt that is being set up here, or whose script runs. */
  accessTo(fence: string): JobAccess | undefined {
    return this.attempts.get(fence)?.attempt.access;
  }

  /** Hands every job off, and then resolves `finished`. A repeat can only make that sooner. */
  drain(cause?: DrainCause): void {
    const isFirst = !this.draining;
    this.draining?.note(cause, this.handOffNeeds());
    this.draining ??= new Drain(this.parts.settings, cause, this.handOffNeeds());
    this.handOffs.noteMode(this.draining.plan, this.draining.cause?.reason);
    if (isFirst) void this.leave(this.draining);
    else this.updateHandOffs();
  }

  cordon(): void {
    this.wantsCordon = true;
    this.beat();
  }

  get idleSince(): number | undefined {
    return this.attempts.size === 0 ? this.lastJobAt : undefined;
  }

  handOffNeeds(): HandOffNeeds {
    const saves = [...this.attempts.values()].flatMap(({ attempt }) => attempt.nextSave ?? []);
    return {
      saveMs: Math.max(0, ...saves.map(({ costMs }) => costMs)),
      hasUnknownSave: saves.some(({ isKnown }) => !isKnown),
      upload: this.host.uplink.estimate(saves.map(({ bytes }) => bytes)),
    };
  }

  async hasUnsavedOutput(): Promise<boolean> {
    for (const { attempt } of this.attempts.values()) if (await attempt.hasUnsavedOutput()) return true;
    return false;
  }

  private get slots(): number {
    return this.parts.settings.slots ?? Math.max(1, this.parts.runtime.hardware().gpus.length);
  }

  private describe(): Omit<Heartbeat, 'sequence'> & { offer: Offer } {
    const { pass, settings, runtime, offer } = this.parts;
    return {
      pass,
      interval_ms: settings.heartbeatMs,
      mode: this.mode,
      leaving: this.mode === 'draining',
      cordon: this.wantsCordon || undefined,
      offer: {
        ...offer,
        ...runtime.hardware(),
        abilities: runtime.abilities(),
        cached: runtime.cacheKeys(),
        slots: this.slots,
        problem: this.selfCheck.problem ?? this.availability.problem,
      },
      attempts: [...this.attempts.values()].map(({ attempt }) => attempt.report),
    };
  }

  private hear({ mode, verdicts, assignments, hand_offs, kept }: News, sent: Heartbeat): void {
    if (kept) this.keptAt = performance.now();
    if (sent.cordon) this.wantsCordon = false;
    sent.attempts.forEach(({ fence }, index) => {
      const handOff = hand_offs.find((each) => each.fence === fence);
      this.attempts.get(fence)?.attempt.hear(verdicts[index] ?? 'unknown', handOff);
    });
    if (mode === 'draining') this.drain();
    else if (mode !== this.mode && this.mode !== 'draining') this.enter(mode);
    for (const assignment of assignments) this.take(assignment);
    this.stopWaitingForStore();
  }

  private stopWaitingForStore(): void {
    const patienceMs = this.parts.settings.stallTimeoutMs * STALLS_BEFORE_RELEASE;
    const cutOff = this.selfCheck.storeFailingFor(patienceMs);
    for (const { attempt } of this.attempts.values()) {
      if (cutOff) attempt.releaseIfFetching(cutOff);
      // A machine that is about to go has no better use for its time.
      if (this.draining?.cause?.withinMs !== undefined) continue;
      if (attempt.msUploadingForHandOff > (cutOff ? patienceMs : LONGEST_HAND_OFF_UPLOAD_MS))
        attempt.interruptions.runOutOfTime();
    }
  }

  private enter(mode: WorkerMode): void {
    this.parts.log.info({ mode }, `this worker is now ${mode}`);
    this.mode = mode;
    const { drainMs } = this.parts.settings;
    if (mode !== 'draining')
      this.handOffs.noteMode(mode === 'paused' ? usualDrain(performance.now(), drainMs) : undefined);
    this.updateHandOffs();
    clearTimeout(this.pauseTimer);
    if (mode === 'paused') this.pauseTimer = setTimeout(() => this.finishPausing(), drainMs * DRAIN.uploads);
  }

  private updateHandOffs(): void {
    for (const { attempt } of this.attempts.values())
      this.handOffs.applyTo(attempt, this.availability.problem);
  }

  /**
   * Runs on its own timer and not on heartbeats' replies, since a GPU's owner must not wait for a control plane that is
   * away.
   */
  private async keepWatchingGpus(): Promise<void> {
    while (!this.over.signal.aborted) {
      await pause(this.parts.settings.heartbeatMs, this.over.signal);
      this.updateHandOffs();
    }
  }

  /**
   * Gives up the hand-offs that are late. A paused worker stays, so a script that ended by itself may take its time to
   * upload.
   */
  private finishPausing(): void {
    for (const { attempt } of this.attempts.values())
      if (!attempt.hasRunToItsEnd) attempt.interruptions.runOutOfTime();
  }

  private hasRoomFor(slot: Slot): boolean {
    const inUse = [...this.attempts.values()].flatMap(({ attempt }) => attempt.slotInUse ?? []);
    return (
      inUse.length < this.slots && !inUse.some((other) => other.gpus.some((gpu) => slot.gpus.includes(gpu)))
    );
  }

  private async untilNoAttempts(signal: AbortSignal): Promise<void> {
    while (this.attempts.size > 0 && !signal.aborted) {
      await unlessAborted(Promise.all([...this.attempts.values()].map(({ done }) => done)), signal).catch(
        () => {},
      );
    }
  }

  private async leave(drain: Drain): Promise<void> {
    const { link, pass } = this.parts;
    const [left, leavingEnds] = [new AbortController(), drain.endOf('leaving')];
    void drain.keepTime(left.signal);
    this.enter('draining');
    this.beat();
    await this.untilNoAttempts(drain.endOf('uploads'));
    for (const { attempt } of this.attempts.values()) attempt.interruptions.runOutOfTime();
    await this.untilNoAttempts(drain.endOf('attempts'));
    const hadAttempts = this.attempts.size > 0;
    await this.abandonAll('the drain ran out of time', leavingEnds);

    const signOff = (): Promise<unknown> => unlessAborted(link.leave({ pass }), leavingEnds);
    // With nothing to hand back, there is no reason to wait for a control plane that is away.
    await (hadAttempts ? outlastOutage(signOff, leavingEnds) : signOff()).catch(() => {});
    left.abort();
    this.finish('drained');
  }

  private async giveWay(): Promise<void> {
    this.parts.log.warn('another process has started under this id, so this one exits');
    await this.abandonAll('its worker was replaced', AbortSignal.timeout(this.parts.settings.drainMs));
    this.finish('replaced');
  }

  private abandonAll(why: string, patience: AbortSignal): Promise<void> {
    this.over.abort();
    this.heartbeats.stop();
    for (const { attempt } of this.attempts.values()) attempt.abandon(why);
    return this.untilNoAttempts(patience);
  }
}
