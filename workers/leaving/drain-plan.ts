import { DRAIN } from '../attempt/context/interruptions.js';
import type { UploadEstimate } from '../checkpoint/pack/uplink.js';

/** Kept free before a machine's end, for the process to exit. */
const EXIT_MS = 1000;
/** However long the upload is thought to take, this share of the time is left for what comes before it. */
const LEAST_SHARE = { measured: 0.25, guessed: 0.5 };
/** What a script that has never saved here gets on top: a share of the worker's time, up to a limit. */
const UNKNOWN_SAVE = { share: 0.05, mostMs: 300_000 };
/** A script may get SIGTERM only after half of its time, and must save in the other half. */
const TIMES_A_SAVE = 2;

/** What the hand-off of all of a worker's jobs is expected to take. */
export interface HandOffNeeds {
  /** The longest save that a script was seen to make. */
  saveMs: number;
  /** Some script has yet to save on this worker. */
  hasUnknownSave: boolean;
  upload: UploadEstimate;
}

/** Why a worker drains, if not simply because it was told to. */
export interface DrainCause {
  /** The attempts' `reason`. */
  reason: string;
  /** Until the machine is gone. Without it, the drain takes BATON_DRAIN_SECONDS. */
  withinMs?: number | undefined;
}

/** When each stage of a drain ends, on `performance.now()`. */
export type DrainPlan = Record<keyof typeof DRAIN, number>;

function eachStage(timeOf: (stage: keyof DrainPlan) => number): DrainPlan {
  return {
    script: timeOf('script'),
    uploads: timeOf('uploads'),
    attempts: timeOf('attempts'),
    leaving: timeOf('leaving'),
  };
}

function leastShareOf({ upload }: HandOffNeeds): number {
  return upload.isMeasured ? LEAST_SHARE.measured : LEAST_SHARE.guessed;
}

export function usualDrain(now: number, drainMs: number): DrainPlan {
  return eachStage((stage) => now + drainMs * DRAIN[stage]);
}

/** Ends as a usual drain does, `withinMs` from now. Scripts get all the time before that which the upload can spare. */
export function drainWithin(now: number, withinMs: number, drainMs: number, needs: HandOffNeeds): DrainPlan {
  const spanMs = withinMs - Math.min(EXIT_MS, withinMs / 10);
  const endingMs = Math.min(drainMs, spanMs);
  const plan = usualDrain(now + spanMs - endingMs, endingMs);
  const leastMs = Math.max(spanMs * leastShareOf(needs), needs.saveMs * TIMES_A_SAVE);
  return { ...plan, script: Math.min(plan.script, Math.max(plan.script - needs.upload.ms, now + leastMs)) };
}

/** A drain that is under way can only be brought forward. */
export function soonerOf(a: DrainPlan, b: DrainPlan): DrainPlan {
  return eachStage((stage) => Math.min(a[stage], b[stage]));
}

/**
 * How long before its end a worker must begin to drain. `lifeMs` is all the time that it had. Part of that is always
 * spent on work, or a job with a large save would go from one worker to the next and never advance.
 */
export function leadMs(lifeMs: number, drainMs: number, needs: HandOffNeeds): number {
  const usualMs = Math.min(drainMs + EXIT_MS, lifeMs / 2);
  const unknownMs = needs.hasUnknownSave ? Math.min(lifeMs * UNKNOWN_SAVE.share, UNKNOWN_SAVE.mostMs) : 0;
  const wantedMs = usualMs + unknownMs + needs.saveMs * TIMES_A_SAVE + needs.upload.ms;
  return Math.min(wantedMs, lifeMs * (1 - leastShareOf(needs)));
}
