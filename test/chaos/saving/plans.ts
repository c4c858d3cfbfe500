import type { Random } from '../random.js';

const FILES = [
  { name: 'model.pt', kind: 'zip' },
  { name: 'weights.safetensors', kind: 'safetensors' },
  { name: 'optimizer.pkl', kind: 'pickle' },
  { name: 'ema.npy', kind: 'npy' },
  { name: 'params', kind: 'raw' },
  { name: 'trainer_state.json', kind: 'json' },
];
const FOLDERS = ['checkpoint-#', 'epoch=#-step=#0.ckpt', '#', 'global_step#', 'snap_#', 'round-#', 'v#_e#'];
const HANDLERS = ['none', 'none', 'saves', 'saves, then exits with 143', 'exits', 'fails'];

export type Plan = ReturnType<typeof planOf>;

/** One way of saving, for saver.py. Its pauses stay within the limits that the manual names. */
export function planOf(random: Random) {
  const layout = random.pick(['in place', 'in place', 'folders', 'folders', 'numbered files']);
  const gap = random.pick([0.7, 1.2, 2.3, 3]);
  const files = random
    .shuffled(FILES)
    .slice(0, random.whole(1, 3))
    .map(({ name, kind }) => ({
      name: layout === 'numbered files' ? `step_#-${name}` : name,
      kind,
      bytes: kind === 'json' ? 3000 : random.pick([3000, 40_000, 1_200_000]),
    }));
  return {
    seed: random.whole(0, 1e9),
    files,
    folder: layout === 'folders' ? random.pick(FOLDERS) : '',
    renames: random.chance(0.3),
    writer: random.pick(['main', 'main', 'child', 'thread', 'mmap']),
    gap,
    pause: random.pick([0, 0.1, 0.3]) * gap,
    stall: random.pick([0, 0.1, 0.6]),
    commits: random.chance(0.12),
    handler: random.pick(HANDLERS),
    progress: random.pick(['', '', 'in place', 'renamed']),
    report_every: random.pick([0.1, 0.1, 0.3, 1]),
    report_length: random.pick([1, 1000]),
    database: random.pick(['', '', '', 'delete', 'wal']),
    log: random.chance(0.4),
    mapping: random.chance(0.15),
  };
}
