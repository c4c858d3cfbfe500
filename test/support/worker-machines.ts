import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterThisProcess } from '../../infra/local/processes/child-processes.js';
import { randomToken } from '../../shared/contracts/ids.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { canTest, failureOf } from './abilities.js';
import { BATON_MAIN } from './baton.js';
import { tempFolder } from './temp-folder.js';

const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));

// Each function here gives a `wrapper` for `baton`, or null where this machine cannot do it.

/** The process alone sees a file system of this size at `folder`. */
export function withSmallDisk(folder: string, mib: number): string[] | null {
  const mount = `mount -t tmpfs -o size=${mib}m tmpfs "$0" && exec "$@"`;
  const wrapper = ['unshare', '--map-root-user', '--mount', 'sh', '-c', mount, folder];
  return canTest('full-disk', failureOf([...wrapper, 'true'])) ? wrapper : null;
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
  } catch (error) {
    canTest('out-of-memory', `no memory control group can be made: ${messageOf(error)}`);
    return null;
  }
}

/** A copy of the build that any user can read. Gives its `baton` command. */
function publicBuild(): string {
  const copy = tempFolder();
  execFileSync('cp', ['-RL', 'package.json', 'dist', 'node_modules', copy], { cwd: CHECKOUT });
  execFileSync('chmod', ['-R', 'a+rX', copy]);
  return join(copy, relative(CHECKOUT, BATON_MAIN));
}

export function asOrdinaryUser(): string[] | null {
  if (process.getuid?.() !== 0) return [];
  const asNobody = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'];
  const obstacleTo = (wrapper: string[]) => failureOf([...wrapper, process.execPath, BATON_MAIN, '--help']);
  if (!obstacleTo(asNobody)) return asNobody;
  // The checkout may lie in a folder that only root can enter, such as its home.
  const fromCopy = [
    ...asNobody,
    'sh',
    '-c',
    'node=$1 && shift 2 && cd / && exec "$node" "$0" "$@"',
    publicBuild(),
  ];
  return canTest('not-root', obstacleTo(fromCopy)) ? fromCopy : null;
}

/** What jobs have left in a worker's folder, apart from its cache. */
export function scratchIn(workDir: string): string[] {
  return readdirSync(join(workDir, 'runs')).flatMap((run) =>
    ['attempts', 'scratch'].flatMap((part) => readdirSync(join(workDir, 'runs', run, part))),
  );
}
