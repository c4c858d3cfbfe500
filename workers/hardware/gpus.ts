import type { Gpu } from '../../shared/contracts/worker.js';
import type { GpuReading } from './nvidia-smi.js';

// A desktop takes some memory without making the GPU useless.
const IDLE_MIB = 1024;
const IDLE_SHARE = 0.1;

/** The GPUs that this worker may use: those of `--gpus`, or else those of its own CUDA_VISIBLE_DEVICES. */
export function allowedGpus(
  readings: GpuReading[],
  flag: number[] | undefined,
  visibleDevices: string | undefined,
): GpuReading[] {
  if (flag) return readings.filter((gpu) => flag.includes(gpu.index));
  if (visibleDevices === undefined) return readings;
  const allowed = new Set<GpuReading>();
  for (const word of visibleDevices.split(',').map((part) => part.trim())) {
    const named = readings.find(
      (gpu) => String(gpu.index) === word || (word.startsWith('GPU-') && gpu.uuid?.startsWith(word)),
    );
    // CUDA, too, ignores everything from the first entry that names no device.
    if (!named) break;
    allowed.add(named);
  }
  return readings.filter((gpu) => allowed.has(gpu));
}

function outsideUse({ pids, usedMib, totalMib }: GpuReading): string | null {
  if (pids.length > 0) return `in use outside Baton (process ${pids.slice(0, 3).join(', ')})`;
  if ((usedMib ?? 0) <= Math.max(IDLE_MIB, (totalMib ?? 0) * IDLE_SHARE)) return null;
  return `in use outside Baton (${Math.round((usedMib ?? 0) / 1024)} GiB of its memory is taken)`;
}

/** Rounded, so that a report changes only when something has happened. */
export function describeGpu(reading: GpuReading, usedByBaton: boolean): Gpu {
  const { index, uuid, name, totalMib, usedMib, utilization } = reading;
  return {
    index,
    uuid,
    name,
    // Up, because the driver keeps a little back: a 24 GiB card reports 24,564 MiB and must match 24.
    memory_gb: totalMib === null ? null : Math.ceil(totalMib / 1024),
    memory_used_gb: usedMib === null ? null : Math.round(usedMib / 1024),
    utilization: utilization === null ? null : Math.round(utilization / 10) * 10,
    skipped: usedByBaton ? null : outsideUse(reading),
  };
}
