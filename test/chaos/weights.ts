import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { sha256Hex } from '../../shared/contracts/ids.js';
import { QUICK_PYTHON } from '../support/python.js';
import type { Random } from './random.js';
import type { Rig } from './rig.js';

const PROGRAM = fileURLToPath(new URL('weights.py', import.meta.url));
export const WEIGHTS_SOURCE = readFileSync(PROGRAM, 'utf8');

const KIB = 1024;
const FROZEN = 1_000_000;

export type WeightsPlan = ReturnType<typeof weightsPlan>;

/** For weights.py. A large model has a few MiB, and so is stored in blocks. */
export function weightsPlan(random: Random, isLarge: boolean) {
  const format = random.pick(['safetensors', 'safetensors', 'pt', 'pt', 'bin']);
  // A file that lists no tensors is cut every 4 MiB.
  const usualBytes = !isLarge ? 2 * KIB : format === 'bin' ? 800 * KIB : 200 * KIB;
  // With few frozen tensors, most of an old pack dies.
  const frozenShare = random.pick([0.2, 0.5, 0.8]);
  const tensors = Array.from({ length: 14 }, (_, index) => ({
    // Some tensors are equal, and some too small for a block of their own.
    seed: random.chance(0.15) ? 0 : random.whole(1, 1e9),
    bytes: index % 5 === 4 ? random.whole(1, 2 * KIB) : usualBytes,
    period: random.chance(frozenShare) ? FROZEN : random.pick([1, 7, 20]),
  }));
  return {
    format,
    tensors: format === 'bin' ? tensors.sort((a, b) => a.period - b.period) : tensors,
    changes: random.shuffled(['copy', 'copy', 'copy', 'rename', 'rename', 'delete', 'none']),
    in_place: random.chance(0.5),
  };
}

/** Makes a `training_script` of a program that imports weights.py. */
export function withWeightsModule(program: string): string {
  return `
import sys, types
MODULE = ${JSON.stringify(WEIGHTS_SOURCE)}
PROGRAM = ${JSON.stringify(program)}
sys.modules["weights"] = types.ModuleType("weights")
exec(MODULE, vars(sys.modules["weights"]))
exec(PROGRAM)`;
}

/** The script found nothing wrong with what it was given, and Baton never had to fall back to an older checkpoint. */
export function assertRestoresWereSound(rig: Rig, log: string[], id: string): void {
  for (const line of log) {
    assert.doesNotMatch(line, /^BROKEN|damaged/, `${id}: ${line}`);
    if (/Reused .* checkpoint/.test(line)) rig.tally.add('also seen', "restores that reused a worker's disk");
  }
}

/** These ranks have exactly the files that the step calls for, byte for byte. */
export async function assertWeights(
  files: Record<string, Buffer>,
  { plan, step, nodes = 1 }: { plan: WeightsPlan; step: number; nodes?: number },
  what: string,
): Promise<void> {
  const ranks = Array.from({ length: nodes }, (_, rank) => [plan, rank, step]);
  const { stdout } = await promisify(execFile)(QUICK_PYTHON, ['-S', PROGRAM, JSON.stringify(ranks)]);
  const found = Object.entries(files)
    .filter(([path]) => Number(/^(?:last|best|former)-rank(\d+)\./.exec(path)?.[1]) < nodes)
    .map(([path, bytes]) => [path, sha256Hex(bytes)]);
  assert.deepEqual(Object.fromEntries(found), JSON.parse(stdout), `the weights in ${what}`);
}
