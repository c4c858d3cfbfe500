import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MIB } from './units.js';

const SMALL_HEAP_BYTES = 64 * MIB;
const COLLECT_EVERY_BYTES = 8 * MIB;

let collect: ((options: { type: 'minor' }) => void) | undefined;
let uncollectedBytes = 0;

/**
 * On a machine with much memory V8 lets the heap grow to four times its live size before collecting.
 * That memory belongs to the training scripts, and with a large checkpoint it is hundreds of MiB.
 */
export function limitHeapGrowth(): void {
  let percent = 0;
  const adjust = (): void => {
    // A small heap that may grow by only a few MiB would be collected all the time.
    const wanted = getHeapStatistics().used_heap_size > SMALL_HEAP_BYTES ? 40 : 200;
    if (wanted !== percent) setFlagsFromString(`--heap-growing-percent=${wanted}`);
    percent = wanted;
  };
  adjust();
  setInterval(adjust, 1000).unref();
  setFlagsFromString('--expose-gc');
  collect = runInNewContext('gc');
}

/**
 * Counts a buffer that will soon be dropped. Left alone, V8 frees such buffers with one full collection after
 * another, which takes half the CPU of a large transfer. Collecting only the young objects is nearly free.
 */
export function noteShortLived({ length }: Buffer): void {
  uncollectedBytes += length;
  if (uncollectedBytes < COLLECT_EVERY_BYTES) return;
  uncollectedBytes = 0;
  collect?.({ type: 'minor' });
}
