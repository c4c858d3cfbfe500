import { chmodSync, existsSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { canTest, failureOf } from './abilities.js';
import { canMakeNetworks, type Network } from './networks.js';
import { PYTHON } from './python.js';
import { tempFolder } from './temp-folder.js';
import { TestProcess } from './test-process.js';

const PYTHON_FOLDER = dirname(realpathSync(PYTHON));

const STAND_INS = {
  poweroff: 'touch /var/powered-off',
  'apt-get': 'echo "$*" >> /var/apt-get.calls',
  useradd: `while [ $# -gt 1 ]; do [ "$1" != --home-dir ] || home=$2; shift; done
    mkdir -p "$home" && echo "$1:x:999:999::$home:/bin/sh" >> /etc/passwd`,
  // A service gets nothing of its caller's environment. This one also gets the address of the mock.
  'systemd-run': `while [ "\${1#--}" != "$1" ]; do
      case $1 in --uid=*) user=\${1#*=} ;; --property=EnvironmentFile=*) file=\${1##*=} ;; esac
      shift
    done
    exec env -i PATH="$PATH" HOME="$(getent passwd "\${user:?}" | cut -d: -f6)" BATON_NOTICE_URL="\${MOCK_URL:?}" \\
      sh -ac '. "$0"; exec "$@"' "$file" unshare --map-user="$user" "$@"`,
};

export function canBootInstances(): boolean {
  return (
    canMakeNetworks() &&
    canTest('sandbox', failureOf(['bwrap', '--unshare-all', '--ro-bind', '/', '/', 'true']))
  );
}

/**
 * Runs user data as the root of a throwaway machine on `network`, which has this one's programs to read and nothing
 * else of it. The programs that would change a real machine are stand-ins.
 */
export function bootInstance(network: Network, userData: string, noticeUrl: string) {
  const disk = tempFolder({
    ...Object.fromEntries(
      Object.entries(STAND_INS).map(([name, text]) => [`stand-ins/${name}`, `#!/bin/sh\n${text}\n`]),
    ),
    'stand-ins/user-data': userData,
    'etc/passwd': 'root:x:0:0::/root:/bin/sh\n',
    'var/lib/cloud/instance': '',
  });
  for (const name of readdirSync(join(disk, 'stand-ins'))) chmodSync(join(disk, 'stand-ins', name), 0o755);
  const readOnly = [
    '/usr',
    '/bin',
    '/lib',
    '/lib64',
    '/etc/alternatives',
    '/etc/ld.so.cache',
    dirname(PYTHON_FOLDER),
  ];
  const instance = new TestProcess(
    'instance',
    [
      ...network.onHead,
      ...['bwrap', '--unshare-pid', '--unshare-ipc', '--die-with-parent', '--chdir', '/'],
      ...['--proc', '/proc', '--dev', '/dev', '--tmpfs', '/tmp'],
      ...['etc', 'var', 'stand-ins'].flatMap((name) => ['--bind', join(disk, name), `/${name}`]),
      ...readOnly.flatMap((path) => ['--ro-bind-try', path, path]),
      '/stand-ins/user-data',
    ],
    { env: { PATH: `/stand-ins:${PYTHON_FOLDER}:/usr/bin:/bin`, MOCK_URL: noticeUrl } },
  );
  return Object.assign(instance, {
    disk,
    read: (path: string) => readFileSync(join(disk, path), 'utf8'),
    isPoweredOff: () => existsSync(join(disk, 'var/powered-off')),
  });
}
