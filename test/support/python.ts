import { execFileSync, spawnSync } from 'node:child_process';

/** The interpreter itself: pyenv's shims take a tenth of a second. The global set-up finds it for all test files. */
export const PYTHON =
  process.env.TEST_PYTHON ??
  execFileSync('python3', ['-c', 'import sys; print(sys.executable, end="")']).toString();

const SYSTEM_PYTHON = '/usr/bin/python3';
const IS_COMPLETE = 'import ctypes, ensurepip, lzma, sqlite3, sys; assert sys.version_info >= (3, 8)';

/**
 * For the thousands of starts where any Python will do. That of a Linux distribution is built for speed, and starts in
 * less than half the time of one from pyenv.
 */
export const QUICK_PYTHON =
  process.env.TEST_QUICK_PYTHON ??
  (process.platform === 'linux' && spawnSync(SYSTEM_PYTHON, ['-c', IS_COMPLETE]).status === 0
    ? SYSTEM_PYTHON
    : PYTHON);

/** Ten minutes in naps. Python handles a signal that comes just before a sleep begins only when that sleep has ended. */
export const WAIT_FOR_SIGNAL = '[time.sleep(1) for _ in range(600)]';
