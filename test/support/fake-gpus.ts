import { renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { tempFolder } from './temp-folder.js';

export interface FakeGpu {
  name?: string;
  totalMib?: number | '[N/A]';
  usedMib?: number | '[N/A]';
  utilization?: number | '[N/A]';
  /** The name of a compute process on it. */
  process?: string;
}

/** A machine with these GPUs, for a worker that is started with `env`. */
export function fakeGpus(initial: FakeGpu[]) {
  const folder = tempFolder();
  symlinkSync(fileURLToPath(new URL('./fake-nvidia-smi', import.meta.url)), join(folder, 'nvidia-smi'));
  const write = (name: string, lines: string[]) => {
    writeFileSync(join(folder, 'next'), lines.map((line) => `${line}\n`).join(''));
    renameSync(join(folder, 'next'), join(folder, name));
  };
  const uuid = (index: number) => `GPU-${String(index).repeat(8)}-1c2d-4e5f-8a9b-0123456789ab`;
  const set = (gpus: FakeGpu[]) => {
    write(
      'gpus',
      gpus.map(
        ({ name = 'NVIDIA GeForce RTX 4090', totalMib = 24_564, usedMib = 4, utilization = 0 }, index) =>
          [index, uuid(index), name, totalMib, usedMib, utilization].join(', '),
      ),
    );
    write(
      'processes',
      gpus.flatMap((gpu, index) => (gpu.process ? `${uuid(index)}, 4242, ${gpu.process}` : [])),
    );
    for (const fault of ['hang', 'fail']) rmSync(join(folder, fault), { force: true });
  };
  set(initial);
  return {
    env: { PATH: folder + delimiter + process.env.PATH, CUDA_VISIBLE_DEVICES: undefined },
    /** Also ends a hang or a failure. */
    set,
    hang: () => write('hang', []),
    fail: (message: string) => write('fail', [message]),
  };
}
