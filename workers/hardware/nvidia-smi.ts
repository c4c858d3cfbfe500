import { askProgram, findProgram } from '../process/programs.js';

export interface GpuReading {
  index: number;
  uuid: string | null;
  name: string;
  totalMib: number | null;
  usedMib: number | null;
  utilization: number | null;
  /** The compute processes on it. A container sees only its own. */
  pids: number[];
}

const GPU_QUERY = '--query-gpu=index,uuid,name,memory.total,memory.used,utilization.gpu';
const PROCESS_QUERY = '--query-compute-apps=gpu_uuid,pid,process_name';

const LOOK_AGAIN_MS = 60_000;

function rowsOf(csv: string): string[][] {
  return csv.split('\n').map((line) => line.split(',').map((cell) => cell.trim()));
}

/** Null for `[N/A]`, `[Not Supported]` and the like. */
function numberIn(cell = ''): number | null {
  return /^\d/.test(cell) ? Number.parseFloat(cell) : null;
}

function parseGpus(gpus: string, processes: string): GpuReading[] {
  // The MPS server stays on a GPU while nobody uses it.
  const running = rowsOf(processes).filter(([, , name]) => !name?.endsWith('nvidia-cuda-mps-server'));
  return rowsOf(gpus)
    .filter((cells) => cells.length >= 6 && /^\d+$/.test(cells[0] ?? ''))
    .map(([index, uuid = '', ...rest]) => ({
      index: Number(index),
      uuid: uuid.startsWith('GPU-') ? uuid : null,
      name: rest.slice(0, -3).join(', '),
      totalMib: numberIn(rest.at(-3)),
      usedMib: numberIn(rest.at(-2)),
      utilization: numberIn(rest.at(-1)),
      pids: running.filter(([on]) => on === uuid).map(([, pid]) => Number(pid)),
    }));
}

export class NvidiaSmi {
  private running = false;
  private absentUntil = 0;

  constructor(
    private readonly env: NodeJS.ProcessEnv,
    private readonly timeoutMs: number,
    private readonly signal: AbortSignal,
  ) {}

  /** Null on a machine without the program. Throws if it fails or hangs. */
  async read(): Promise<GpuReading[] | null> {
    if (performance.now() < this.absentUntil) return null;
    const program = await findProgram('nvidia-smi', this.env);
    if (!program) {
      this.absentUntil = performance.now() + LOOK_AGAIN_MS;
      return null;
    }
    const gpus = await this.query(program, GPU_QUERY);
    return parseGpus(gpus, await this.query(program, PROCESS_QUERY).catch(() => ''));
  }

  private async query(program: string, query: string): Promise<string> {
    // One that is stuck in the driver cannot be killed, and more would only pile up behind it.
    if (this.running) throw new Error('an earlier call still hangs');
    this.running = true;
    return askProgram([program, query, '--format=csv,noheader,nounits'], {
      env: this.env,
      timeoutMs: this.timeoutMs,
      signal: this.signal,
      onExit: () => {
        this.running = false;
      },
    });
  }
}
