import { totalmem } from 'node:os';
import { describe, expect, test } from 'vitest';
import { GIB } from '../../../shared/runtime/units.js';
import { Cgroup } from '../../../workers/hardware/cgroup.js';
import { fakeGpus } from '../../support/fake-gpus.js';
import { nodeWith } from '../../support/gpu-node.js';
import { tempFolder } from '../../support/temp-folder.js';
import { until } from '../../support/until.js';

describe('GPUs', () => {
  test('are read with name, memory and use, which may be unknown', async () => {
    const unknown = {
      name: 'NVIDIA GB10',
      totalMib: '[N/A]',
      usedMib: '[N/A]',
      utilization: '[N/A]',
    } as const;
    const node = await nodeWith(fakeGpus([{ usedMib: 700, utilization: 3 }, unknown]).env);
    expect(node.gpus()).toMatchObject([
      {
        index: 0,
        name: 'NVIDIA GeForce RTX 4090',
        memory_gb: 24,
        memory_used_gb: 1,
        utilization: 0,
        skipped: null,
      },
      {
        index: 1,
        name: 'NVIDIA GB10',
        memory_gb: Math.ceil(totalmem() / GIB),
        memory_used_gb: null,
        utilization: null,
        skipped: null,
      },
    ]);
    expect(node.runtime.hardware().ram_gb).toBeGreaterThan(0);
  });

  test.each([
    ['2, GPU-0000', undefined, [0, 2]],
    ['1,-1,2', undefined, [1]],
    ['', undefined, []],
    ['0', [1, 2], [1, 2]],
  ])('CUDA_VISIBLE_DEVICES=%j and --gpus %j leave %j', async (CUDA_VISIBLE_DEVICES, flag, indexes) => {
    const node = await nodeWith({ ...fakeGpus([{}, {}, {}]).env, CUDA_VISIBLE_DEVICES }, { gpus: flag });
    expect(node.gpus().map((gpu) => gpu.index)).toEqual(indexes);
  });

  test('--gpus must name GPUs that exist', async () => {
    await expect(nodeWith(fakeGpus([{}]).env, { gpus: [0, 5] })).rejects.toThrow('--gpus names GPU 5');
  });

  test("are skipped while others use them, but not while Baton's own job does", async () => {
    const machine = fakeGpus([{}, {}, {}, {}]);
    const node = await nodeWith(machine.env);
    const { workspace } = node.attempt('pass', { gpus: [0] });
    await workspace.prepare();
    machine.set([
      { usedMib: 9000 },
      { process: 'python' },
      { usedMib: 9000 },
      { process: 'nvidia-cuda-mps-server' },
    ]);
    await until(() => node.gpus()[1]?.skipped && node.gpus()[2]?.skipped, 'the outside use to show');
    expect(node.gpus().map((gpu) => gpu.skipped)).toEqual([
      null,
      'in use outside Baton (process 4242)',
      'in use outside Baton (9 GiB of its memory is taken)',
      null,
    ]);
    await workspace.remove();
    await until(() => node.gpus()[0]?.skipped, 'what is left on GPU 0 to count as outside use');
  });

  test('are skipped while nvidia-smi hangs or fails, and other jobs still run', async () => {
    const machine = fakeGpus([{}]);
    const node = await nodeWith({ ...machine.env, BATON_STALL_TIMEOUT_SECONDS: '0.5' });
    await until(() => node.gpus()[0]?.skipped === null, 'a first reading');
    machine.hang();
    await until(() => node.gpus()[0]?.skipped?.includes('no answer within 0.5 s'), 'the time-out');
    expect((await node.run('pass')).code).toBe(0);
    machine.set([{}]);
    machine.fail('Failed to initialize NVML: Driver/library version mismatch');
    await until(() => node.gpus()[0]?.skipped?.includes('version mismatch'), 'the failure');
    machine.set([{}]);
    await until(() => node.gpus()[0]?.skipped === null, 'the recovery');
  });

  test('a worker starts although nvidia-smi hangs', async () => {
    const machine = fakeGpus([{}]);
    machine.hang();
    const node = await nodeWith({ ...machine.env, BATON_CONNECT_TIMEOUT_SECONDS: '0.1' }, { gpus: [0] });
    expect(node.gpus()).toEqual([]);
  });
});

describe("a container's limits", () => {
  const read = (files: Record<string, string>) => {
    const cgroup = new Cgroup(tempFolder({ 'proc/vmstat': 'oom_kill 99\n', ...files }));
    return [cgroup.memoryLimitBytes(), cgroup.cpuLimit(), cgroup.oomKillCounter()()];
  };

  test('in cgroup version 2 are the tightest of all levels', () => {
    const files = {
      'proc/self/cgroup': '0::/lab/baton\n',
      'sys/fs/cgroup/lab/memory.max': `${2 * GIB}\n`,
      'sys/fs/cgroup/lab/cpu.max': 'max 100000\n',
      'sys/fs/cgroup/lab/baton/memory.max': 'max\n',
      'sys/fs/cgroup/lab/baton/cpu.max': '150000 100000\n',
      'sys/fs/cgroup/lab/baton/memory.events': 'oom 5\noom_kill 3\noom_group_kill 0\n',
    };
    expect(read(files)).toEqual([2 * GIB, 1.5, 3]);
  });

  test('in version 1 are found although the container sees its group as the root', () => {
    const files = {
      'proc/self/cgroup': '4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/\n',
      'sys/fs/cgroup/memory/memory.limit_in_bytes': `${GIB}\n`,
      'sys/fs/cgroup/memory/memory.oom_control': 'oom_kill_disable 0\nunder_oom 0\noom_kill 1\n',
      'sys/fs/cgroup/cpu/cpu.cfs_quota_us': '-1\n',
      'sys/fs/cgroup/cpu/cpu.cfs_period_us': '100000\n',
    };
    expect(read(files)).toEqual([GIB, Infinity, 1]);
  });

  test('may be absent', () => expect(read({})).toEqual([Infinity, Infinity, 99]));
});
