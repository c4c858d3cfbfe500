import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { cacheFolder } from '../../shared/runtime/user-folders.js';
import { QUICK_PYTHON } from '../support/python.js';
import { toolPath, UV } from '../support/tools.js';

const CPU_INDEX = 'https://download.pytorch.org/whl/cpu';
const USED_MODULES =
  'keras, lightning, pytorch_lightning, torch._dynamo, transformers.models.gpt2.modeling_gpt2, trl.trainer.sft_trainer';
const REQUIREMENTS = fileURLToPath(new URL('requirements.txt', import.meta.url));

/** One thread makes the weights repeatable. Nothing may leave the machine. */
export const QUIET_CPU = {
  OMP_NUM_THREADS: '1',
  CUDA_VISIBLE_DEVICES: '',
  GLOO_SOCKET_IFNAME: 'lo',
  HF_HUB_OFFLINE: '1',
  HF_HUB_DISABLE_TELEMETRY: '1',
  KERAS_BACKEND: process.env.KERAS_BACKEND ?? 'torch',
};

/** FRAMEWORKS_PYTHON, or else an interpreter with the frameworks, installed once into Baton's cache folder. */
export async function frameworksPython(): Promise<string> {
  if (process.env.FRAMEWORKS_PYTHON) return process.env.FRAMEWORKS_PYTHON;
  const venv = join(cacheFolder(), 'frameworks-venv');
  const [python, stamp] = [join(venv, 'bin/python'), join(venv, 'installed.txt')];
  const wanted = readFileSync(REQUIREMENTS, 'utf8');
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === wanted) return python;
  const uv = await toolPath(UV);
  const install = ['pip', 'install', '--quiet', '--no-cache', '--python', python];
  execFileSync(QUICK_PYTHON, ['-m', 'venv', '--clear', venv], { stdio: 'inherit' });
  // Where this index cannot be reached, the next command takes the far larger default build.
  spawnSync(uv, [...install, '--index-url', CPU_INDEX, '--constraint', REQUIREMENTS, 'torch'], {
    stdio: 'ignore',
    env: { ...process.env, UV_HTTP_RETRIES: '0', UV_HTTP_TIMEOUT: '10' },
  });
  execFileSync(uv, [...install, '--requirement', REQUIREMENTS], {
    stdio: 'inherit',
    // A mirror may fetch a large wheel whole before it sends the first byte.
    env: { UV_HTTP_TIMEOUT: '180', ...process.env },
  });
  // Compiling only what is used saves minutes, and a sandbox cannot store what it compiles.
  execFileSync(python, ['-c', `import ${USED_MODULES}`], {
    env: { ...process.env, ...QUIET_CPU, PYTHONDONTWRITEBYTECODE: '' },
  });
  writeFileSync(stamp, wanted);
  return python;
}
