import { availableParallelism, totalmem } from 'node:os';
import type { Settings } from '../../shared/config/settings.js';
import type { Gpu, Hardware } from '../../shared/contracts/worker.js';
import { messageOf, UserError } from '../../shared/runtime/errors.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { GIB } from '../../shared/runtime/units.js';
import { pause, withinTime } from '../../shared/runtime/waiting.js';
import { freeBytes } from '../disk/free-space.js';
import { Cgroup } from './cgroup.js';
import { allowedGpus, describeGpu } from './gpus.js';
import { type GpuReading, NvidiaSmi } from './nvidia-smi.js';

interface MonitorOptions {
  settings: Settings;
  log: Logger;
  workDir: string;
  gpus: number[] | undefined;
  env: NodeJS.ProcessEnv;
}

const HEARTBEATS_PER_READING = 5;
// The driver goes on showing a process's memory for a moment after it has gone.
const RELEASE_LAG_MS = 1000;

function unseenGpu(index: number): GpuReading {
  return { index, uuid: null, name: 'unknown', totalMib: null, usedMib: null, utilization: null, pids: [] };
}

/** Down to three digits, and to no finer than a tenth of a GiB. */
function roundedGib(bytes: number): number {
  const tenths = Math.floor((bytes / GIB) * 10);
  const step = 10 ** Math.max(0, String(tenths).length - 3);
  return (tenths - (tenths % step)) / 10;
}

/** Keeps a current picture of the machine, so that nobody waits for nvidia-smi or a slow disk. */
export class HardwareMonitor {
  private readonly closing = new AbortController();
  private readonly cgroup = new Cgroup();
  private readonly smi: NvidiaSmi;
  private readonly leases = new Set<{ gpus: number[]; until: number }>();
  private picture: Hardware = { gpus: [], cpus: 0, ram_gb: 0, disk_free_gb: 0 };
  private smiProblem: string | null = null;

  constructor(private readonly options: MonitorOptions) {
    this.smi = new NvidiaSmi(options.env, options.settings.stallTimeoutMs, this.closing.signal);
  }

  async start(): Promise<void> {
    const { settings, gpus, log } = this.options;
    const firstGpus = this.readGpus();
    await this.readHost();
    await withinTime(firstGpus, settings.connectTimeoutMs, 'slow').then(
      () => this.checkChosenGpus(gpus ?? []),
      () => log.warn('nvidia-smi has not answered yet. This worker offers no GPUs until it does.'),
    );
    void firstGpus.then(() => this.repeat(() => this.readGpus()));
    void this.repeat(() => this.readHost());
  }

  current(): Hardware {
    return this.picture;
  }

  /** Until the returned function is called, whatever runs on these GPUs is Baton's own. */
  lend(gpus: number[]): () => void {
    const lease = { gpus, until: Number.POSITIVE_INFINITY };
    if (gpus.length > 0) this.leases.add(lease);
    return () => {
      lease.until = performance.now() + RELEASE_LAG_MS;
    };
  }

  close(): void {
    this.closing.abort();
  }

  private checkChosenGpus(chosen: number[]): void {
    const missing = chosen.filter((index) => !this.picture.gpus.some((gpu) => gpu.index === index));
    if (missing.length > 0 && !this.smiProblem) {
      throw new UserError(`--gpus names GPU ${missing.join(', ')}, which nvidia-smi does not list.`);
    }
    if (this.picture.gpus.some((gpu) => gpu.name === 'unknown')) {
      this.options.log.warn('nvidia-smi is not on PATH, so the GPUs of --gpus are offered unchecked.');
    }
  }

  private async repeat(read: () => Promise<void>): Promise<void> {
    const { signal } = this.closing;
    while (true) {
      await pause(Math.max(200, this.options.settings.heartbeatMs * HEARTBEATS_PER_READING), signal);
      if (signal.aborted) return;
      await read();
    }
  }

  private async readHost(): Promise<void> {
    const disk = await freeBytes(this.options.workDir).catch(() => 0);
    this.picture = {
      gpus: this.picture.gpus,
      cpus: Math.round(Math.min(availableParallelism(), this.cgroup.cpuLimit()) * 100) / 100,
      ram_gb: Math.round((Math.min(totalmem(), this.cgroup.memoryLimitBytes()) / GIB) * 10) / 10,
      disk_free_gb: roundedGib(disk),
    };
  }

  private async readGpus(): Promise<void> {
    const { gpus: chosen, env, log } = this.options;
    const startedAt = performance.now();
    for (const lease of this.leases) if (lease.until < startedAt) this.leases.delete(lease);
    let gpus: Gpu[];
    try {
      const readings = (await this.smi.read()) ?? (chosen ?? []).map(unseenGpu);
      const ours = [...this.leases].flatMap((lease) => lease.gpus);
      gpus = allowedGpus(readings, chosen, env.CUDA_VISIBLE_DEVICES).map((reading) =>
        describeGpu(reading, ours.includes(reading.index)),
      );
      this.smiProblem = null;
    } catch (error) {
      if (this.closing.signal.aborted) return;
      const skipped = `nvidia-smi failed: ${messageOf(error)}`;
      if (!this.smiProblem) log.warn(`${skipped}. This worker takes no GPU jobs until it works again.`);
      this.smiProblem = skipped;
      gpus = this.picture.gpus.map((gpu) => ({ ...gpu, skipped }));
    }
    this.picture = { ...this.picture, gpus };
  }
}
