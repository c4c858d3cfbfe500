import { pause } from '../../shared/runtime/waiting.js';
import type { Checkpointer } from '../capture/checkpointer.js';
import type { ScriptProcess } from '../process/script-process.js';

interface Running {
  script: ScriptProcess;
  checkpointer: Checkpointer;
  /** Aborts when the script has exited. */
  exited: AbortSignal;
  say(line: string): void;
}

/** Does `work` with a signal that aborts after `ms`, or when the script has exited. */
async function forAtMost(
  ms: number,
  { exited }: Running,
  work: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const timeUp = new AbortController();
  const timer = setTimeout(() => timeUp.abort(), Math.max(0, ms));
  await work(AbortSignal.any([timeUp.signal, exited])).finally(() => clearTimeout(timer));
}

async function terminateThenKill(running: Running, forSaveMs: number, graceMs: () => number): Promise<void> {
  const { script, checkpointer, exited, say } = running;
  await forAtMost(forSaveMs, running, (signal) => checkpointer.untilNotSaving(signal));
  if (exited.aborted) return;
  script.terminate();
  await pause(graceMs(), exited);
  if (exited.aborted) return;
  say('The script did not exit in time after SIGTERM, so it is killed');
  script.kill();
}

/** For a job that was cancelled or timed out. */
export function stopScript(running: Running, graceMs: number): Promise<void> {
  return terminateThenKill(running, graceMs / 2, () => graceMs);
}

/** For a drain: ends the script by `deadline`, losing as little of its work as it allows. */
export async function handOffScript(running: Running, deadline: number): Promise<void> {
  const { script, checkpointer, exited, say } = running;
  const leftMs = (): number => deadline - performance.now();
  if (await script.handlesTermination()) {
    say('This worker is handing its jobs off: sending SIGTERM');
    return terminateThenKill(running, leftMs() / 2, leftMs);
  }
  say('This worker is handing its jobs off: the script runs on until it next saves');
  await forAtMost(leftMs(), running, (signal) => checkpointer.captureNextSave(signal));
  if (!exited.aborted) script.kill();
}
