import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterThisProcess } from '../../infra/local/child-processes.js';
import { randomToken } from '../../shared/contracts/ids.js';
import { BATON_MAIN } from './baton.js';

// Each function here gives a `wrapper` for `baton`, or null where this machine cannot do it.

function ifItWorks(wrapper: string[], trial: string[], untested: string): string[] | null {
  const [program = '', ...args] = [...wrapper, ...trial];
  if (spawnSync(program, args).status === 0) return wrapper;
  console.warn(`This machine cannot run "${wrapper[0]}" as needed, so ${untested} IS NOT TESTED.`);
  return null;
}

/** The process alone sees a file system of this size at `folder`. */
export function withSmallDisk(folder: string, mib: number): string[] | null {
  const mount = `mount -t tmpfs -o size=${mib}m tmpfs "$0" && exec "$@"`;
  return ifItWorks(
    ['unshare', '--map-root-user', '--mount', 'sh', '-c', mount, folder],
    ['true'],
    'A FULL DISK',
  );
}

/** A control group below this process's own, so that its limits still hold. */
export function withMemoryLimit(mib: number): string[] | null {
  try {
    const groups = readFileSync('/proc/self/cgroup', 'utf8');
    const version1 = /^\d+:memory:(.*)$/m.exec(groups)?.[1];
    const own = version1
      ? `/sys/fs/cgroup/memory${version1}`
      : `/sys/fs/cgroup${/^0::(.*)$/m.exec(groups)?.[1]}`;
    const group = join(own, `baton-test-${randomToken()}`);
    mkdirSync(group);
    afterThisProcess('for try in 1 2 3 4 5; do rmdir "$1" && break; sleep 1; done', group);
    writeFileSync(join(group, version1 ? 'memory.limit_in_bytes' : 'memory.max'), `${mib}M`);
    const swap = join(group, version1 ? 'memory.swappiness' : 'memory.swap.max');
    if (existsSync(swap)) writeFileSync(swap, '0');
    return ['sh', '-c', 'echo $$ > "$0/cgroup.procs" && exec "$@"', group];
  } catch {
    console.warn('No memory control group can be made here, so RUNNING OUT OF MEMORY IS NOT TESTED.');
    return null;
  }
}

export function asOrdinaryUser(): string[] | null {
  if (process.getuid?.() !== 0) return [];
  const wrapper = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'];
  return ifItWorks(wrapper, [process.execPath, BATON_MAIN, '--help'], 'A WORKER THAT IS NOT ROOT');
}

/** What jobs have left in a worker's folder, apart from its cache. */
export function scratchIn(workDir: string): string[] {
  return readdirSync(join(workDir, 'runs')).flatMap((run) =>
    ['attempts', 'scratch'].flatMap((part) => readdirSync(join(workDir, 'runs', run, part))),
  );
}
