import { pause } from '../../shared/runtime/waiting.js';
import type { Checkpointer } from '../checkpoint/checkpointer.js';
import type { ScriptProcess } from '../process/script-process.js';
import type { SaveRequests } from './resume/save-requests.js';

const PARK_POLL_MS = 10;

interface Running {
  script: ScriptProcess;
  checkpointer: Checkpointer;
  saves: SaveRequests;
  /** Aborts when the script has exited. */
  exited: AbortSignal;
  say(line: string): void;
}

/** Does `work` with a signal that aborts after `ms`, or when the script has exited. */
async function forAtMost<T>(
  ms: number,
  { exited }: Running,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const timeUp = new AbortController();
  const timer = setTimeout(() => timeUp.abort(), Math.max(0, ms));
  return work(AbortSignal.any([timeUp.signal, exited])).finally(() => clearTimeout(timer));
}

async function terminateThenKill(running: Running, forSaveMs: number, graceMs: () => number): Promise<void> {
  const { script, checkpointer, exited, say } = running;
  await forAtMost(forSaveMs, running, (signal) => checkpointer.untilNotSaving(signal));
  if (exited.aborted) return;
  // Held still, so that no save can begin between the look and the signal.
  await script.whilePaused(async () => {
    await checkpointer.noteSignal(script);
    script.terminate();
  });
  await pause(graceMs(), exited);
  if (exited.aborted) return;
  say('The script did not exit in time after SIGTERM, so it is killed');
  script.kill();
}

/** For a job that was cancelled or timed out. */
export function stopScript(running: Running, graceMs: number): Promise<void> {
  return terminateThenKill(running, graceMs / 2, () => graceMs);
}

/** Waits until auto_resume has paused the training, or until `isOver`. */
async function untilParked({ saves }: Running, signal: AbortSignal, isOver: () => boolean): Promise<void> {
  while (!saves.autoResume?.isParked && !isOver() && !signal.aborted) await pause(PARK_POLL_MS, signal);
}

/** Ends a script that saves by itself, or when it sees BATON_SAVE_FILE or SIGTERM. */
async function endAfterOwnSave(running: Running, leftMs: () => number): Promise<void> {
  const { script, checkpointer, saves, exited, say } = running;
  const handlesTermination = await script.handlesTermination();
  // The handler may well be a library's, which saves nothing.
  if (handlesTermination && !saves.saveFile.isHeeded) {
    say('This worker is handing its jobs off: sending SIGTERM');
    return terminateThenKill(running, leftMs() / 2, leftMs);
  }
  say('This worker is handing its jobs off: the script runs on until it next saves');
  const gaveUp = await forAtMost(leftMs() / (handlesTermination ? 2 : 1), running, async (signal) => {
    await checkpointer.captureNextSave(signal);
    return signal.aborted;
  });
  if (exited.aborted) return;
  if (gaveUp && handlesTermination) return terminateThenKill(running, 0, leftMs);
  script.kill();
}

/** For a drain: ends the script by `deadline`, losing as little of its work as it allows. */
export async function handOffScript(running: Running, deadline: number): Promise<void> {
  const { script, saves, exited, say } = running;
  const leftMs = (): number => deadline - performance.now();
  await saves.askToHandOff();
  if (saves.autoResume?.isTraining) {
    say('This worker is handing its jobs off: training saves after the step that it is at');
    await forAtMost(leftMs(), running, (signal) =>
      untilParked(running, signal, () => !saves.autoResume?.isTraining),
    );
    if (exited.aborted) return;
    if (saves.autoResume.isTraining) return script.kill();
  }
  // A training that begins from here on pauses after its first step.
  if (saves.autoResume)
    void untilParked(running, exited, () => false).then(() => exited.aborted || script.kill());
  if (!exited.aborted) await endAfterOwnSave(running, leftMs);
}
