// What the dashboard and the command line both say of a pool. No zod here: client commands must start quickly.
import { plainText } from '../runtime/terminal-codes.js';
import { plural } from '../runtime/units.js';
import { inWholeSeconds } from './job-words.js';
import type { Machine, Pool, PoolOffer } from './pool.js';
import { describeLabels } from './worker-words.js';

export function describeOffer({
  gpus,
  vram_gb,
  ram_gb,
  disk_gb,
  slots,
  labels,
  mounts,
}: PoolOffer): string[] {
  return [
    gpus === 0 ? 'no GPU' : `${plural(gpus, 'GPU')}${vram_gb > 0 ? ` of ${vram_gb} GiB` : ''}`,
    ram_gb !== null && `${ram_gb} GiB RAM`,
    disk_gb !== null && `${disk_gb} GiB disk`,
    plural(slots, 'slot'),
    ...describeLabels(labels),
    ...mounts,
  ].filter((part) => part !== false);
}

export function machinesIn({ machines }: Pool, state: Machine['state']): Machine[] {
  return machines.filter((machine) => machine.state === state);
}

/** A command's words, without what it meant for a terminal. */
export function problemLines({ problem }: Pool): string[] {
  return (problem ?? '')
    .split(/[\r\n]+/)
    .map((line) => plainText(line).trimEnd())
    .filter(Boolean);
}

export function describeRetry({ retry_at }: Pool, now: number): string | undefined {
  const seconds = retry_at === null ? 0 : (Date.parse(retry_at) - now) / 1000;
  return seconds > 0 ? `It may try again in ${inWholeSeconds(seconds)}.` : undefined;
}
