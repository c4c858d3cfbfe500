import { setFlagsFromString } from 'node:v8';

/**
 * On a machine with much memory V8 lets the heap grow to four times its live size before collecting.
 * That memory belongs to the training scripts, and with a large checkpoint it is hundreds of MiB.
 */
export function limitHeapGrowth(): void {
  setFlagsFromString('--heap-growing-percent=40');
}
