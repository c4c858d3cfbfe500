import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

// These files live in the kernel's memory, so reading them never waits for a disk.
function read(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}

function least(values: number[]): number {
  return Math.min(...values.filter((value) => value > 0));
}

/** The limits and counters of this process's control group, version 1 or 2. */
export class Cgroup {
  constructor(private readonly root = '/') {}

  /** Infinity if there is no limit. */
  memoryLimitBytes(): number {
    return least(
      this.folders('memory').map((folder) =>
        Number(read(join(folder, 'memory.max')) || read(join(folder, 'memory.limit_in_bytes'))),
      ),
    );
  }

  /** Infinity if there is no limit. */
  cpuLimit(): number {
    return least(
      this.folders('cpu').map((folder) => {
        const [quota, period] = read(join(folder, 'cpu.max')).split(' ');
        return (
          Number(quota || read(join(folder, 'cpu.cfs_quota_us'))) /
          Number(period || read(join(folder, 'cpu.cfs_period_us')))
        );
      }),
    );
  }

  /** Reads how many processes the kernel has killed for memory, in the smallest group that counts them. */
  oomKillCounter(): () => number {
    const count = (path: string): string | undefined => /^oom_kill (\d+)/m.exec(read(path))?.[1];
    const file = this.folders('memory')
      .flatMap((folder) => [join(folder, 'memory.events'), join(folder, 'memory.oom_control')])
      .concat(join(this.root, 'proc/vmstat'))
      .find(count);
    return () => Number((file && count(file)) ?? 0);
  }

  /** Our own group's folder, then its ancestors'. A container often sees only the last of them. */
  private folders(controller: string): string[] {
    const groups = read(join(this.root, 'proc/self/cgroup'))
      .split('\n')
      .map((line) => /^\d+:([^:]*):(\/.*)$/.exec(line) ?? []);
    const version1 = groups.find(([, controllers]) => controllers?.split(',').includes(controller));
    const group = version1 ?? groups.find(([, controllers]) => controllers === '');
    const mount = join(this.root, 'sys/fs/cgroup', version1 ? controller : '');
    const folders = [];
    for (let path = group?.[2] ?? '/'; path !== '/'; path = dirname(path)) folders.push(join(mount, path));
    return [...folders, mount].filter((folder) => existsSync(folder));
  }
}
