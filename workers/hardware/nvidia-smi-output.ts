import { totalmem } from 'node:os';
import { MIB } from '../../shared/runtime/units.js';
import { blankReading, type GpuProcess, type GpuReading } from './gpu-reading.js';

/** What every driver knows. */
export const BASIC_GPU_QUERY = '--query-gpu=index,uuid,name,memory.total,memory.used,utilization.gpu';
// A card that needs a reset may say so only in place of its power state or its temperature.
export const GPU_QUERY = `${BASIC_GPU_QUERY},mig.mode.current,ecc.errors.uncorrected.volatile.total,pstate,temperature.gpu`;
export const PROCESS_QUERY = '--query-compute-apps=gpu_uuid,pid,process_name,used_memory';

export const OFF_THE_BUS = 'it has fallen off the bus, and needs a reboot';
const SHARES_RAM = /\b(GB10|Thor|Orin|Xavier|Tegra|nvgpu)\b/i;
/** Instance 2 of card 0 is GPU 102, so that no number depends on how another card is divided. */
const MIG_NUMBERS_PER_CARD = 100;

export interface Card extends GpuReading {
  hasMig: boolean;
}

/** Where a card is in /dev and /sys. */
export interface CardAddress {
  uuid: string;
  /** The N of /dev/nvidiaN. */
  minor: number;
  /** As /sys/bus/pci writes it. */
  bus: string | undefined;
}

function rowsOf(csv: string): string[][] {
  return csv.split('\n').map((line) => line.split(',').map((cell) => cell.trim()));
}

/** Null for `[N/A]`, `[Not Supported]` and the like. */
function numberIn(cell = ''): number | null {
  return /^\d/.test(cell) ? Number.parseFloat(cell) : null;
}

function faultIn(cells: string[], memory = ''): string | null {
  if (cells.some((cell) => /requires reset/i.test(cell))) return 'it requires a reset';
  if (cells.some((cell) => /GPU is lost/i.test(cell))) return OFF_THE_BUS;
  // A healthy card also reports this for a sensor that it lacks, but never for its memory.
  return /Unknown Error/i.test(memory) ? 'the driver cannot read it' : null;
}

function processesOn(uuid: string, csv: string): GpuProcess[] {
  // A browser's name is its whole command line, with commas.
  return rowsOf(csv)
    .filter(([on]) => on === uuid)
    .map(([, pid, ...rest]) => ({
      pid: Number(pid),
      name: rest.slice(0, -1).join(','),
      usedMib: numberIn(rest.at(-1)),
    }));
}

export function parseCards(gpus: string, processes: string): Card[] {
  return rowsOf(gpus)
    .filter((cells) => cells.length >= 6 && /^\d+$/.test(cells[0] ?? ''))
    .map((cells) => {
      const [index, uuid = '', name = '', total, used, utilization, mig, memoryErrors] = cells;
      return {
        ...blankReading(Number(index), 'nvidia'),
        uuid: uuid.startsWith('GPU-') ? uuid : null,
        name,
        totalMib: numberIn(total) ?? (SHARES_RAM.test(name) ? totalmem() / MIB : null),
        usedMib: numberIn(used),
        utilization: numberIn(utilization),
        processes: processesOn(uuid, processes),
        memoryErrors: numberIn(memoryErrors) ?? 0,
        fault: faultIn(cells, total),
        hasMig: mig === 'Enabled',
      };
    });
}

/** The MIG instances that `nvidia-smi -L` lists under a card. nvidia-smi's queries say nothing of their use. */
export function parseInstances(card: Card, listing: string): GpuReading[] {
  const section = listing.split(/^(?=\S)/m).find((lines) => lines.startsWith(`GPU ${card.index}:`)) ?? '';
  const found = [...section.matchAll(/MIG (\S*?(\d+)gb\S*) +Device +(\d+): \(UUID: (MIG-[^)]+)\)/g)];
  if (found.length === 0) return [{ ...card, fault: card.fault ?? 'MIG is on, and it has no instances' }];
  return found.map(([, profile, gib, device, uuid = '']) => ({
    ...blankReading(MIG_NUMBERS_PER_CARD * (card.index + 1) + Number(device), 'mig'),
    card: card.index,
    uuid,
    name: `${card.name} MIG ${profile}`,
    totalMib: Number(gib) * 1024,
    fault: card.fault,
  }));
}

/** From `nvidia-smi -q`. Null where cards have no nodes of their own, as under WSL. */
export function parseAddress(details: string): CardAddress | null {
  const field = (name: string): string | undefined =>
    new RegExp(`^\\s*${name}\\s*: (\\S+)`, 'm').exec(details)?.[1];
  const [uuid, minor] = [field('GPU UUID'), numberIn(field('Minor Number'))];
  const bus = field('Bus Id')
    ?.toLowerCase()
    .replace(/^0000(?=\w{4}:)/, '');
  return uuid && minor !== null ? { uuid, minor, bus } : null;
}
