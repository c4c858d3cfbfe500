import { setImmediate as nextTurn } from 'node:timers/promises';
import pLimit from 'p-limit';
import { pause } from '../../shared/runtime/waiting.js';

/** Runs a piece of work that keeps the CPU busy for some milliseconds. */
export type Pace = <T>(work: () => T) => Promise<T>;

// So all logs together, however they flood, get a third of the time of a control plane's one thread.
const REST_PER_WORK = 2;
const SHORTEST_REST_MS = 5;
// A piece that took longer than half of this was held up by the machine, and did not use that time.
const LONGEST_REST_MS = 200;

const inTurn = pLimit(1);
let restOwedMs = 0;

/** For reading that nobody waits for, or that may never end. */
export const unhurried: Pace = (work) =>
  inTurn(async () => {
    if (restOwedMs >= SHORTEST_REST_MS) {
      await pause(Math.min(restOwedMs, LONGEST_REST_MS));
      restOwedMs = 0;
    }
    const began = performance.now();
    const result = work();
    restOwedMs += (performance.now() - began) * REST_PER_WORK;
    return result;
  });

/** Lets other requests in between the pieces, but does not rest. */
export const hurried: Pace = (work) => nextTurn().then(work);
