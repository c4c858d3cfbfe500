import { execFileSync, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { cacheFolder } from '../../shared/runtime/user-folders.js';

const CPU_INDEX = 'https://download.pytorch.org/whl/cpu';
const PACKAGES = ['torch', 'transformers', 'accelerate', 'lightning'];

/** An interpreter with the frameworks, installed once into Baton's cache folder. */
export function frameworksPython(): string {
  const venv = join(cacheFolder(), 'frameworks-venv');
  const python = join(venv, 'bin/python');
  if (spawnSync(python, ['-c', `import ${PACKAGES.join(', ')}`]).status === 0) return python;
  const install = ['-m', 'pip', 'install'];
  execFileSync('python3', ['-m', 'venv', venv], { stdio: 'inherit' });
  // Where this index cannot be reached, the next command takes the far larger default build.
  spawnSync(python, [...install, '--retries', '1', '--timeout', '10', '--index-url', CPU_INDEX, 'torch'], {
    stdio: 'inherit',
  });
  execFileSync(python, [...install, ...PACKAGES], { stdio: 'inherit' });
  return python;
}
