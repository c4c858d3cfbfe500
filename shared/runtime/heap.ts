import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MIB } from './units.js';

const USUAL_GROWTH_PERCENT = 40;
const TRANSFER_GROWTH_PERCENT = 200;
const SMALL_HEAP_BYTES = 64 * MIB;
const COLLECT_EVERY_BYTES = 8 * MIB;

let collect: ((options: { type: 'minor' }) => void) | undefined;
let uncollectedBytes = 0;
let growthPercent = 0;
let transferEnd: NodeJS.Timeout | undefined;

function allowGrowth(percent: number): void {
  if (percent !== growthPercent) setFlagsFromString(`--heap-growing-percent=${percent}`);
  growthPercent = percent;
}

/**
 * On a machine with much memory V8 lets the heap grow to four times its live size before collecting.
 * That memory belongs to the training scripts, and with a large checkpoint it is hundreds of MiB.
 */
export function limitHeapGrowth(): void {
  allowGrowth(USUAL_GROWTH_PERCENT);
  setFlagsFromString('--expose-gc');
  collect = runInNewContext('gc');
}

/**
 * Counts a buffer that will soon be dropped. Left alone, V8 frees such buffers with one full collection after
 * another, which takes half the CPU of a large transfer. Collecting only the young objects is nearly free.
 */
export function noteShortLived({ length }: Buffer): void {
  uncollectedBytes += length;
  if (!collect || uncollectedBytes < COLLECT_EVERY_BYTES) return;
  uncollectedBytes = 0;
  collect({ type: 'minor' });
  // Buffers count against the heap's allowance, and that of a small heap is only a few MiB.
  const isSmall = getHeapStatistics().used_heap_size < SMALL_HEAP_BYTES;
  allowGrowth(isSmall ? TRANSFER_GROWTH_PERCENT : USUAL_GROWTH_PERCENT);
  clearTimeout(transferEnd);
  transferEnd = setTimeout(allowGrowth, 1000, USUAL_GROWTH_PERCENT).unref();
}
