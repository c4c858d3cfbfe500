import { pause } from '../../shared/runtime/waiting.js';
import { SETTLE_MS } from '../checkpoint/detect/save-rhythm.js';
import { countdown, forAtMost, type Running } from './end-script.js';

/** Short, because the script trains on between two polls, and that work is lost. */
const POLL_MS = 3;
/** A second save keeps only the two seconds of training in which the first one settled. A slower save is not worth that. */
const CHEAP_SAVE_MS = 1000;

/** `held` is a script that was killed at the very end of a save, which is still to be stored. */
export type LastSave = 'copied' | 'held' | 'none';

/** Kills the script as soon as the save that it was asked for has ended, and then returns true. */
async function killAtEndOfSave(
  { script, checkpointer, saves }: Running,
  signal: AbortSignal,
): Promise<boolean> {
  const { saveFile } = saves;
  const { saveEnd } = checkpointer;
  if (!saveEnd?.isKnown) return false;
  for (let isKilled = false; !signal.aborted; await pause(POLL_MS, signal)) {
    // Each look narrows down when the request was taken, and so which writes belong to its save.
    await saveFile.update();
    if (!saveFile.isTaken || !(await saveEnd.isReached(saveFile.untakenAt, signal))) continue;
    await script.whilePaused(async () => {
      isKilled = (await saveEnd.isReached(saveFile.untakenAt, signal, script)) && !signal.aborted;
      if (isKilled) script.kill();
    });
    if (isKilled) return true;
  }
  return false;
}

async function untilSaved(running: Running, signal: AbortSignal, freshFrom?: number): Promise<LastSave> {
  const over = new AbortController();
  const either = AbortSignal.any([signal, over.signal]);
  const [isCopied, isHeld] = await Promise.all([
    running.checkpointer.captureNextSave(either, freshFrom).finally(() => over.abort()),
    // An output that cannot be listed is the capture's to report.
    killAtEndOfSave(running, either).catch(() => false),
  ]);
  return isHeld ? 'held' : isCopied ? 'copied' : 'none';
}

export async function untilSaveHasRested({ checkpointer }: Running, signal: AbortSignal): Promise<LastSave> {
  return (await checkpointer.captureNextSave(signal)) ? 'copied' : 'none';
}

/** Waits for the save that a hand-off has asked for, with as little training after it as the script allows. */
export async function untilLastSave(running: Running, signal: AbortSignal): Promise<LastSave> {
  const { checkpointer, saves } = running;
  const first = await untilSaved(running, signal);
  if (first !== 'copied' || !checkpointer.saveEnd?.isKnown || saves.saveFile.costMs > CHEAP_SAVE_MS)
    return first;

  // The script trained on while that save rested. The end of one more can be seen at once.
  const askedAt = Date.now();
  await saves.askToHandOff();
  await forAtMost(countdown(SETTLE_MS), [signal], async (patience) => {
    while (!saves.saveFile.isTaken && !patience.aborted) await pause(POLL_MS, patience);
  });
  // If the worker itself was suspended, the wait has ended without a look at the file.
  await saves.saveFile.update();
  // If the request is still there, a step takes longer than the first save took to settle, so none was lost.
  if (!saves.saveFile.isTaken) return 'copied';
  return (await untilSaved(running, signal, askedAt)) === 'held' ? 'held' : 'copied';
}
