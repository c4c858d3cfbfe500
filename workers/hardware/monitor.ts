import { availableParallelism, totalmem } from 'node:os';
import type { Settings } from '../../shared/config/settings.js';
import type { Hardware } from '../../shared/contracts/worker.js';
import { UserError } from '../../shared/runtime/errors.js';
import { GIB } from '../../shared/runtime/units.js';
import { pause, withinTime } from '../../shared/runtime/waiting.js';
import { freeBytes } from '../disk/free-space.js';
import { Cgroup } from './cgroup.js';
import { GpuMonitor, type GpuOptions } from './gpu-monitor.js';

interface MonitorOptions extends GpuOptions {
  settings: Settings;
  workDir: string;
}

const HEARTBEATS_PER_READING = 5;

/** Down to three digits, and to no finer than a tenth of a GiB. */
export function roundedGib(bytes: number): number {
  const tenths = Math.floor((bytes / GIB) * 10);
  const step = 10 ** Math.max(0, String(tenths).length - 3);
  return (tenths - (tenths % step)) / 10;
}

/** Keeps a current picture of the machine, so that nobody waits for nvidia-smi or a slow disk. */
export class HardwareMonitor {
  readonly gpus: GpuMonitor;
  private readonly closing = new AbortController();
  private readonly cgroup = new Cgroup();
  private host: Omit<Hardware, 'gpus'> = { cpus: 0, ram_gb: 0, disk_free_gb: 0 };

  constructor(private readonly options: MonitorOptions) {
    this.gpus = new GpuMonitor(options, options.settings.stallTimeoutMs, this.closing.signal);
  }

  async start(): Promise<void> {
    const { settings, log } = this.options;
    const firstGpus = this.gpus.refresh();
    await this.readHost();
    await withinTime(firstGpus, settings.connectTimeoutMs, 'slow').then(
      () => this.checkChosenGpus(),
      () => log.warn('nvidia-smi has not answered yet. This worker offers no GPUs until it does.'),
    );
    void firstGpus.then(() => this.repeat(() => this.gpus.refresh()));
    void this.repeat(() => this.readHost());
  }

  current(): Hardware {
    return { gpus: this.gpus.offered, ...this.host };
  }

  close(): void {
    this.closing.abort();
  }

  private checkChosenGpus(): void {
    const missing = this.gpus.missing();
    if (missing.length > 0)
      throw new UserError(`--gpus names GPU ${missing.join(', ')}, which the driver does not list.`);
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
    this.host = {
      cpus: Math.round(Math.min(availableParallelism(), this.cgroup.cpuLimit()) * 100) / 100,
      ram_gb: Math.round((Math.min(totalmem(), this.cgroup.memoryLimitBytes()) / GIB) * 10) / 10,
      disk_free_gb: roundedGib(disk),
    };
  }
}
