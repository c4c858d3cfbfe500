import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { Settings } from '../../../shared/config/settings.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import { createLogger } from '../../../shared/runtime/logger.js';
import { chooseSandbox } from '../../../workers/attempt/workspace/choose-sandbox.js';
import { allowedGpus, describeGpu } from '../../../workers/hardware/gpus.js';
import { NvidiaSmi } from '../../../workers/hardware/nvidia-smi.js';
import { inspectInterpreter } from '../../../workers/process/interpreter.js';
import { onPath } from '../../local/tools/on-path.js';
import { type Finding, fault, ok, warning } from './finding.js';

const HAS_INSTALLER =
  'import sys, importlib.util as u; sys.exit(not (u.find_spec("pip") or u.find_spec("ensurepip")))';

export async function checkPython({ python }: Settings): Promise<Finding[]> {
  try {
    const { executable, version } = await inspectInterpreter(python, process.env);
    const found = `${version.split(' ')[0]} at ${executable}`;
    const installs =
      onPath('uv').length > 0 ||
      (await promisify(execFile)(executable, ['-c', HAS_INSTALLER]).catch(() => null));
    if (installs) return [ok('Python', found)];
    return [
      warning(
        'Python',
        `${found} has no pip, so jobs with requirements will fail`,
        'Install uv, or the package python3-venv.',
      ),
    ];
  } catch (error) {
    return [
      fault(
        'Python',
        `${python}: ${messageOf(error)}`,
        'Install Python 3.8 or later, or set BATON_PYTHON to one.',
      ),
    ];
  }
}

export async function checkGpus({ stallTimeoutMs }: Settings): Promise<Finding[]> {
  try {
    const readings = await new NvidiaSmi(process.env, stallTimeoutMs, new AbortController().signal).read();
    if (!readings) return [ok('GPUs', 'none, as nvidia-smi is not on PATH; jobs that need no GPU run here')];
    const gpus = allowedGpus(readings, undefined, process.env.CUDA_VISIBLE_DEVICES).map((gpu) =>
      describeGpu(gpu, false),
    );
    if (gpus.length === 0) {
      return [
        warning(
          'GPUs',
          `nvidia-smi shows ${readings.length}, and none may be used`,
          'Check the driver and CUDA_VISIBLE_DEVICES.',
        ),
      ];
    }
    return gpus.map(({ index, name, memory_gb, skipped }) => {
      const detail = `${index}: ${name}${memory_gb ? `, ${memory_gb} GiB` : ''}`;
      const remedy = "Unless that is one of Baton's jobs, workers skip this GPU until it is free.";
      return skipped ? warning('GPUs', `${detail} is in use`, remedy) : ok('GPUs', detail);
    });
  } catch (error) {
    return [
      fault(
        'GPUs',
        `nvidia-smi: ${messageOf(error)}`,
        'Repair the NVIDIA driver. After an upgrade, a reboot often does.',
      ),
    ];
  }
}

export async function checkSandbox({ sandbox }: Settings): Promise<Finding[]> {
  const risk = "jobs can read the worker's credentials, and their paths change when they move";
  if (sandbox === 'none') return [warning('Sandbox', `turned off, so ${risk}`, 'Unset BATON_SANDBOX.')];
  try {
    const bwrap = await chooseSandbox('bwrap', process.env, createLogger('doctor', { logLevel: 'silent' }));
    return [ok('Sandbox', `bubblewrap works (${bwrap})`)];
  } catch (error) {
    const why = messageOf(error).replace(/^--sandbox bwrap cannot be used: |\.$/g, '');
    const remedy = 'On Linux, install bubblewrap and allow unprivileged user namespaces.';
    return [
      sandbox === 'bwrap' ? fault('Sandbox', why, remedy) : warning('Sandbox', `${why}, so ${risk}`, remedy),
    ];
  }
}
