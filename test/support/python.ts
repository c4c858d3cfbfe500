import { execFileSync } from 'node:child_process';

/** The interpreter itself: pyenv's shims take a tenth of a second. The global set-up finds it for all test files. */
export const PYTHON =
  process.env.TEST_PYTHON ??
  execFileSync('python3', ['-c', 'import sys; print(sys.executable, end="")']).toString();
