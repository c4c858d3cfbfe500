import { outlastOutage, pause } from '../../../shared/runtime/waiting.js';
import { StoreRefused } from '../../../shared/storage/store.js';
import type { Persist } from '../../checkpoint/pack/upload.js';
import type { AttemptContext } from './attempt-context.js';

const LEAST_REST_MS = 1000;
const LONGEST_REST_MS = 60_000;
/** A refusal may come only at the end of a long transfer. */
const RESTS_PER_TRY = 4;

/** For what a completed script left: it waits on the worker while the store is away, full or refusing. */
export function waitingForStore({ host, log, facts, interruptions }: AttemptContext): Persist {
  let refusedSince: number | undefined;
  const explain = ({ message }: Error): void => {
    const problem = log.masked(
      `the script has finished, and its output waits on ${host.workerId}: ${message}`,
    );
    if (!facts.checkpoint_problem?.startsWith('the script has finished'))
      log.say(`The job cannot complete yet: ${problem}`);
    facts.checkpoint_problem = problem;
  };
  return async (write, signal) => {
    for (;;) {
      const startedAt = performance.now();
      try {
        return await outlastOutage(write, signal, explain);
      } catch (error) {
        if (!(error instanceof StoreRefused)) throw error;
        const now = performance.now();
        refusedSince ??= now;
        const leftMs = refusedSince + host.settings.refusalWaitMs - now;
        if (leftMs <= 0 || interruptions.isStopped) throw error;
        explain(error);
        const restMs = Math.max(LEAST_REST_MS, RESTS_PER_TRY * (now - startedAt), (now - refusedSince) / 10);
        await Promise.race([pause(Math.min(restMs, LONGEST_REST_MS, leftMs), signal), interruptions.stopped]);
      }
    }
  };
}
