import { spawnSync } from 'node:child_process';
import { PYTHON, QUICK_PYTHON } from './python.js';

/** Tests start processes from dist/, so it must match the sources however vitest was called. */
export default function setup(): void {
  // A type error is printed, but the compiled code is still there to test.
  spawnSync(process.execPath, ['infra/local/build.mjs'], { stdio: 'inherit' });
  process.env.TEST_PYTHON = PYTHON;
  process.env.TEST_QUICK_PYTHON = QUICK_PYTHON;
}
