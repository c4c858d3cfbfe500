import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { tempFolder } from '../support/temp-folder.js';

const COMPARE = `
import sys, torch
a, b = (torch.load(path) for path in sys.argv[1:])
assert a.keys() == b.keys() and len(a) > 0
print(max((a[name] - b[name]).abs().max().item() for name in a))`;

/** The largest difference between two files of `torch.save(model.state_dict())`. */
export function weightDifference(python: string, a: Buffer, b: Buffer): number {
  const folder = tempFolder({ a, b });
  return Number(execFileSync(python, ['-c', COMPARE, join(folder, 'a'), join(folder, 'b')]));
}

/** The numbers of the lines "step N". */
export function stepsIn(log: string): number[] {
  return [...log.matchAll(/^step (\d+)/gm)].map(([, step]) => Number(step));
}

/** How many faults of each kind a test deals. */
export const FAULTS = Number(process.env.FAULTS ?? (process.env.CI ? 1 : 20));
export const SEED = Number(process.env.SEED ?? 1);
