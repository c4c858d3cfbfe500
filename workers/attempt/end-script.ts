import { pause } from '../../shared/runtime/waiting.js';
import type { Checkpoints } from '../checkpoint/checkpoints.js';
import type { ScriptProcess } from '../process/script-process.js';
import type { SaveRequests } from './resume/save-requests.js';

const CLOCK_POLL_MS = 100;

export interface Running {
  script: ScriptProcess;
  checkpointer: Checkpoints;
  saves: SaveRequests;
  /** Aborts when the script has exited. */
  exited: AbortSignal;
  say(line: string): void;
}

/** The time that is left until a deadline. It is asked again and again, since the deadline may come nearer. */
export type MsLeft = () => number;

export function countdown(ms: number): MsLeft {
  const end = performance.now() + ms;
  return () => end - performance.now();
}

async function untilTimeIsUp(msLeft: MsLeft, signal: AbortSignal): Promise<void> {
  while (msLeft() > 0 && !signal.aborted) await pause(Math.min(msLeft(), CLOCK_POLL_MS), signal);
}

/** Does `work` with a signal that aborts when the time is up, or along with one of `others`. */
export async function forAtMost<T>(
  msLeft: MsLeft,
  others: AbortSignal[],
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const over = new AbortController();
  void untilTimeIsUp(msLeft, over.signal).then(() => over.abort());
  return work(AbortSignal.any([over.signal, ...others])).finally(() => over.abort());
}

/** The script is held still, so that no save can begin between the look at its output and the signal. */
export function sendSigterm(
  script: ScriptProcess,
  checkpointer: Checkpoints,
  beforeSignal?: () => Promise<void>,
): Promise<void> {
  return script.whilePaused(async () => {
    await checkpointer.noteSignal(script);
    await beforeSignal?.();
    script.terminate();
  });
}

/** `grace` is called once SIGTERM has been sent. */
export async function terminateThenKill(running: Running, grace: () => MsLeft): Promise<void> {
  const { script, checkpointer, exited, say } = running;
  if (exited.aborted) return;
  await sendSigterm(script, checkpointer);
  await untilTimeIsUp(grace(), exited);
  if (exited.aborted) return;
  say('The script did not exit in time after SIGTERM, so it is killed');
  script.kill();
}

/** For a job that was cancelled or timed out. */
export async function stopScript(running: Running, graceMs: number): Promise<void> {
  const { checkpointer, exited } = running;
  await forAtMost(countdown(graceMs / 2), [exited], (signal) => checkpointer.untilNotSaving(signal));
  await terminateThenKill(running, () => countdown(graceMs));
}

/** A script may be stuck in a driver, where no signal reaches it. */
export async function killOrAbandon({ script, exited }: Running, patienceMs: number): Promise<void> {
  script.kill();
  await pause(patienceMs, exited);
  if (!exited.aborted) script.abandon();
}
