import type { Settings } from '../../../shared/config/settings.js';
import type { Gpu } from '../../../shared/contracts/worker.js';
import { withDriverFolders } from '../../../workers/hardware/driver-folders.js';
import { GpuMonitor } from '../../../workers/hardware/gpu-monitor.js';
import { findProgram } from '../../../workers/process/programs.js';
import { checkCuda } from './cuda.js';
import { type Finding, fault, ok, warning } from './finding.js';
import { SILENT, THIS_MACHINE } from './machine.js';

function remedyFor(cardFault: string, { index }: Gpu): string {
  if (cardFault.includes('MIG'))
    return `Create instances, or turn MIG off:\nsudo nvidia-smi -i ${index} -mig 0`;
  if (cardFault.includes('reset'))
    return 'End all that uses the card, and reset it with "nvidia-smi --gpu-reset", or reboot.';
  return "Reboot. If it happens again, check the card's seat, power and cooling.";
}

/** A broken card is only a warning, since workers go on with the others. */
function findingOf(gpu: Gpu, cardFault: string | null): Finding {
  const { index, name, memory_gb, skipped } = gpu;
  const card = `${index}: ${name}${memory_gb ? `, ${memory_gb} GiB` : ''}`;
  if (cardFault) return warning('GPUs', `${card} is skipped: ${cardFault}`, remedyFor(cardFault, gpu));
  if (!skipped) return ok('GPUs', card);
  return warning(
    'GPUs',
    `${card} is in use`,
    "Unless that is one of Baton's jobs, workers skip this GPU until it is free. --share-gpus offers it anyway.",
  );
}

/** The GPUs as a worker without flags would find them. */
export async function checkGpus(
  settings: Settings,
  { env: given, systemRoot } = THIS_MACHINE,
): Promise<Finding[]> {
  const machine = { env: withDriverFolders(given, systemRoot), systemRoot };
  const options = { ...machine, log: SILENT, gpus: undefined, shareGpus: false };
  const monitor = new GpuMonitor(options, settings.stallTimeoutMs, new AbortController().signal);
  await monitor.refresh();
  const { failure, offered, remarks } = monitor;
  if (failure)
    return [fault('GPUs', failure, 'Repair the NVIDIA driver. After an upgrade, a reboot often does.')];

  const findings = [
    ...offered.map((gpu) => findingOf(gpu, monitor.faultOf(gpu.index))),
    ...remarks.map((remark) => ok('GPUs', remark)),
  ];
  if (offered.length === 0 && (await findProgram('nvidia-smi', machine.env)))
    return [
      ...findings,
      warning('GPUs', 'no NVIDIA card may be used', 'Check the driver and CUDA_VISIBLE_DEVICES.'),
    ];
  if (findings.length === 0)
    return [ok('GPUs', 'none, as nvidia-smi is not on PATH; jobs that need no GPU run here')];
  const healthy = offered.filter(({ index }) => !monitor.faultOf(index));
  return [...findings, ...(await checkCuda(settings, machine, monitor, healthy))];
}
