import { readFileSync } from 'node:fs';
import type { Settings } from '../../../shared/config/settings.js';
import type { Gpu } from '../../../shared/contracts/worker.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import { chooseSandbox } from '../../../workers/attempt/workspace/choose-sandbox.js';
import { MAKE_UVM_NODE, nodesForCuda } from '../../../workers/hardware/gpu-access.js';
import type { GpuMonitor } from '../../../workers/hardware/gpu-monitor.js';
import { type Interpreter, inspectInterpreter } from '../../../workers/process/interpreter.js';
import { askProgram, findProgram } from '../../../workers/process/programs.js';
import { sandboxPrefix, viewArguments } from '../../../workers/process/sandbox.js';
import { pathsNamedIn, readWorkerVariables } from '../../../workers/process/worker-variables.js';
import { type Finding, fault, ok, warning } from './finding.js';
import { type Machine, SILENT } from './machine.js';

export const CUDA_PROBE = readFileSync(new URL('./cuda_probe.py', import.meta.url), 'utf8');

export interface CudaView {
  /** Without the `GPU-` or `MIG-` that nvidia-smi puts first. */
  ids: string[];
  error: string | null;
}

interface Trial {
  monitor: GpuMonitor;
  python: Interpreter;
  env: NodeJS.ProcessEnv;
}

// Without persistence mode, the driver takes seconds to wake each card.
const START_LIMIT_MS = 60_000;

/** Starts CUDA with the devices and variables that a job on this GPU would get. */
async function startCuda({ monitor, python, env }: Trial, gpu: Gpu, bwrap: string | null): Promise<CudaView> {
  const loan = monitor.lend([gpu.index]);
  try {
    const { devices, variables } = await loan.access(bwrap !== null);
    const { forScripts } = await readWorkerVariables(env);
    const visible = [...python.folders, ...pathsNamedIn(forScripts)];
    const prefix = bwrap ? sandboxPrefix(bwrap, await viewArguments({ visible, hidden: [] }), devices) : [];
    const printed = await askProgram([...prefix, python.executable, '-I', '-c', CUDA_PROBE], {
      env: { ...forScripts, ...variables, CUDA_DEVICE_ORDER: 'PCI_BUS_ID' },
      timeoutMs: START_LIMIT_MS,
    });
    return JSON.parse(printed.trim().split('\n').at(-1) ?? '') as CudaView;
  } catch (error) {
    return { ids: [], error: messageOf(error) };
  } finally {
    loan.release();
  }
}

function remedyFor(error: string): string {
  if (error.includes('libcuda.so')) {
    return "Install the driver's CUDA library, or add its folder to LD_LIBRARY_PATH. A container needs NVIDIA_DRIVER_CAPABILITIES=compute,utility.";
  }
  if (error.includes('SYSTEM_NOT_READY'))
    return "Install the fabric manager of the driver's version, and start it:\nsudo systemctl enable --now nvidia-fabricmanager";
  if (error.includes('ctypes')) return 'Set BATON_PYTHON to a Python that has the module ctypes.';
  return 'Reboot. If that does not help, install the NVIDIA driver again, and take any other libcuda off LD_LIBRARY_PATH.';
}

async function tryGpu(trial: Trial, gpu: Gpu, bwrap: string | null): Promise<Finding> {
  const where = `on GPU ${gpu.index}${bwrap ? ' in the sandbox' : ''}`;
  const { ids, error } = await startCuda(trial, gpu, bwrap);
  if (error === null) {
    if (ids.length === 1 && (gpu.uuid ?? '').endsWith(ids[0] ?? '')) return ok('CUDA', `starts ${where}`);
    return warning(
      'CUDA',
      `a job ${where} finds ${ids.join(', ') || 'no GPU'} in place of ${gpu.uuid}`,
      'Run one job at a time here, with --slots 1, so that two never share a card.',
    );
  }
  const outside = bwrap ? (await startCuda(trial, gpu, null)).error : error;
  if (outside !== null)
    return fault('CUDA', `does not start on GPU ${gpu.index}: ${outside}`, remedyFor(outside));
  return fault(
    'CUDA',
    `starts on GPU ${gpu.index}, but not in the sandbox: ${error}`,
    "Add the folders of the driver's libraries to LD_LIBRARY_PATH, which the sandbox shows. Failing that, set BATON_SANDBOX=none.",
  );
}

async function missingUvmNode(env: NodeJS.ProcessEnv): Promise<Finding> {
  const install = (await findProgram('nvidia-modprobe', env)) ? '' : 'Install the package nvidia-modprobe. ';
  const remedy = `${install}Run this now, and at each boot:\nsudo ${MAKE_UVM_NODE}`;
  return fault('CUDA', '/dev/nvidia-uvm is missing, so jobs will find no GPU', remedy);
}

/** Really starts CUDA on each of these NVIDIA GPUs: nvidia-smi works in many set-ups where CUDA does not. */
export async function checkCuda(
  settings: Settings,
  machine: Machine,
  monitor: GpuMonitor,
  gpus: Gpu[],
): Promise<Finding[]> {
  const { env } = machine;
  if (gpus.length === 0) return [];
  if ((await nodesForCuda(machine)).lacksUvm) return [await missingUvmNode(env)];
  // Python and the sandbox have checks of their own.
  const python = await inspectInterpreter(settings.python, env).catch(() => null);
  if (!python) return [];
  const bwrap = await chooseSandbox(settings.sandbox, env, SILENT).catch(() => null);
  return Promise.all(gpus.map((gpu) => tryGpu({ monitor, python, env }, gpu, bwrap)));
}
