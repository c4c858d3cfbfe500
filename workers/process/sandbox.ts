import { readdir, realpath, stat } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { isWithin } from '../disk/folders.js';

/** A file or folder of the host, and where a process in the sandbox finds it. */
export interface Share {
  host: string;
  inside: string;
  writable?: boolean;
  isDevice?: boolean;
}

/** What a sandbox shows of the host, besides its system folders. */
export interface HostView {
  /** Read-only, each at its own path. */
  visible: string[];
  /** Covered up wherever they lie within something visible. */
  hidden: string[];
}

const SYSTEM_PATHS = [
  ...['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64', '/etc', '/opt', '/sys', '/nix', '/gnu'],
  // Name and user look-up, and the GPU driver's helpers.
  ...['/run/systemd/resolve', '/run/resolvconf', '/run/nscd', '/var/lib/sss/pipes', '/var/lib/sss/mc'],
  ...['/run/nvidia-persistenced', '/run/nvidia-fabricmanager', '/run/opengl-driver', '/run/current-system'],
];
/** Baton does not assign these, so every job gets them. A job's GPUs are among its shares. */
const COMMON_DEVICE = /^(accel.*|infiniband)$/;

interface Located {
  path: string;
  real: string;
  isFolder: boolean;
}

async function locate(paths: string[]): Promise<Located[]> {
  const found = await Promise.all(
    [...new Set(paths)].map(async (path) => {
      try {
        return [{ path, real: await realpath(path), isFolder: (await stat(path)).isDirectory() }];
      } catch {
        return [];
      }
    }),
  );
  return found.flat();
}

/** The bubblewrap arguments that show `view`. Where a visible and a hidden path nest, the inner one decides. */
export async function viewArguments(view: HostView): Promise<string[]> {
  const hidden = await locate(view.hidden);
  const located = await locate([...SYSTEM_PATHS, '/etc/resolv.conf', ...view.visible]);
  const wanted = located
    .flatMap(({ path, real }) => [
      { path, real },
      { path: real, real },
    ])
    .filter(({ path, real }) => path !== '/' && !hidden.some((secret) => secret.real === real))
    .sort((a, b) => a.path.length - b.path.length);

  const steps: { path: string; shows: boolean; args: string[] }[] = [];
  for (const { path, real } of wanted) {
    const around = steps.filter((step) => isWithin(step.path, path));
    if (around.sort((a, b) => a.path.length - b.path.length).at(-1)?.shows) continue;
    // Such as /bin and /lib. A link costs far less than a mount, and /usr is shown anyway.
    if (dirname(path) === '/' && SYSTEM_PATHS.includes(path) && real.startsWith('/usr/')) {
      steps.push({ path, shows: true, args: ['--symlink', relative('/', real), path] });
      continue;
    }
    steps.push({ path, shows: true, args: ['--ro-bind-try', real, path] });
    for (const secret of hidden.filter((candidate) => isWithin(real, candidate.real))) {
      const at = join(path, relative(real, secret.real));
      const args = secret.isFolder ? ['--tmpfs', at] : ['--ro-bind', '/dev/null', at];
      steps.push({ path: at, shows: false, args });
    }
  }
  const devices = (await readdir('/dev')).filter((name) => COMMON_DEVICE.test(name));
  return [
    ...devices.flatMap((name) => ['--dev-bind-try', `/dev/${name}`, `/dev/${name}`]),
    ...steps.sort((a, b) => a.path.length - b.path.length).flatMap((step) => step.args),
  ];
}

function shareArguments({ host, inside, writable, isDevice }: Share): string[] {
  if (isDevice) return ['--dev-bind-try', host, inside];
  return [writable ? '--bind' : '--ro-bind', host, inside];
}

/** The words that, put before a command, run it in a sandbox as process 1. */
export function sandboxPrefix(bwrap: string, view: string[], shares: Share[]): string[] {
  return [
    // A shutdown's SIGTERM would end bubblewrap, and with it a script that is saving.
    ...['/bin/sh', '-c', 'trap "" TERM; exec "$0" "$@"', bwrap],
    ...['--unshare-user-try', '--unshare-pid', '--unshare-ipc', '--as-pid-1', '--die-with-parent'],
    ...['--cap-drop', 'ALL', '--proc', '/proc', '--dev', '/dev', '--tmpfs', '/dev/shm', '--dir', '/var/tmp'],
    // The job's /tmp comes first, because a mount or the interpreter may lie below the host's.
    ...shares.filter((share) => share.inside === '/tmp').flatMap(shareArguments),
    ...view,
    ...shares.filter((share) => share.inside !== '/tmp').flatMap(shareArguments),
    // Otherwise a write to a path that the sandbox lacks would seem to succeed, and be lost.
    ...['--remount-ro', '/', '--'],
  ];
}
