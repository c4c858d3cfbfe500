import { execFile, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { messageOf } from '../../shared/runtime/errors.js';
import { canTest } from './abilities.js';
import { canMakeNetworks, HEAD_ADDRESS, type Network } from './networks.js';
import { unpackedSlurm } from './slurm-packages.js';
import { tempFolder } from './temp-folder.js';
import { TestProcess } from './test-process.js';
import { until } from './until.js';

/** The daemons and their one user are `nobody`, with no privilege. */
const AS_NOBODY = ['unshare', '--map-user=65534', '--map-group=65534'];
const CLIENTS = ['sbatch', 'scancel', 'scontrol', 'sinfo', 'squeue'];

export async function canRunSlurm(): Promise<boolean> {
  return canMakeNetworks() && canTest('slurm', await unpackedSlurm().then(() => null, messageOf));
}

export interface SlurmOptions {
  /** Who gets Slurm's signals: the batch script's process group, or all its descendants. */
  tracking: 'pgid' | 'linuxproc';
}

function configuration(folder: string, plugins: string, { tracking }: SlurmOptions): string {
  const [host] = hostname().split('.');
  return `ClusterName=test
    SlurmctldHost=${host}(${HEAD_ADDRESS})
    SlurmUser=nobody
    SlurmdUser=nobody
    AuthInfo=socket=${folder}/munge.socket
    PluginDir=${plugins}
    StateSaveLocation=${folder}/state
    SlurmdSpoolDir=${folder}/spool
    SlurmctldPidFile=${folder}/slurmctld.pid
    SlurmdPidFile=${folder}/slurmd.pid
    MailProg=/bin/true
    ProctrackType=proctrack/${tracking}
    KillWait=48
    SelectType=select/cons_tres
    SelectTypeParameters=CR_CPU
    SchedulerParameters=batch_sched_delay=0,sched_interval=1
    PreemptType=preempt/partition_prio
    PreemptMode=REQUEUE
    SlurmdParameters=config_overrides
    GresTypes=gpu
    NodeName=node NodeHostname=${host} NodeAddr=${HEAD_ADDRESS} CPUs=16 RealMemory=131072 Gres=gpu:2
    PartitionName=gpu Nodes=node Default=YES
    PartitionName=urgent Nodes=node PriorityTier=2
    PartitionName=closed Nodes=node State=DOWN Hidden=YES
  `.replace(/^ +/gm, '');
}

/**
 * Real munged, slurmctld and slurmd on the head of `network`, with one node that claims 16 CPUs and 2 GPUs. Jobs in the
 * partition `urgent` pre-empt those in `gpu`, and those in `closed` stay pending.
 */
export async function startSlurm(network: Network, options: SlurmOptions) {
  const root = await unpackedSlurm();
  const libraries = join(
    root,
    'usr/lib',
    `${readdirSync(join(root, 'usr/lib')).find((name) => /-linux-/.test(name))}`,
  );
  const plugins = join(libraries, 'slurm-wlm');
  const folder = tempFolder({
    // Slurm would look for systemd if it found version 2. No group is made either way.
    'cgroup.conf': 'CgroupPlugin=cgroup/v1\n',
    'gres.conf': 'Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n',
  });
  const file = (name: string, text: string | Buffer) =>
    writeFileSync(join(folder, name), text, { mode: 0o700 });
  for (const name of ['state', 'spool', 'bin', 'home', 'scratch']) mkdirSync(join(folder, name));
  file('slurm.conf', configuration(folder, plugins, options));
  file('munge.key', randomBytes(128));

  const variables = `SLURM_CONF=${folder}/slurm.conf LD_LIBRARY_PATH=${libraries}:${plugins}`;
  const enter = [...network.onHead, ...AS_NOBODY].join(' ');
  for (const name of CLIENTS) {
    const command = `env ${variables} ${root}/usr/bin/${name} "$@"`;
    // A job is in Slurm's network already.
    file(
      `bin/${name}`,
      `#!/bin/sh\n[ -z "$SLURMD_NODENAME" ] || exec ${command}\nexec ${enter} ${command}\n`,
    );
  }

  const daemons = new TestProcess(
    'slurm',
    [
      ...network.onHead,
      // All jobs end with the first process of this namespace.
      ...['unshare', '--pid', '--kill-child', '--mount-proc', ...AS_NOBODY, 'sh', '-c'],
      `export ${variables} PATH=${root}/usr/sbin:$PATH
      munged --foreground --force --socket=munge.socket --key-file=$PWD/munge.key --pid-file=munge.pid --seed-file=munge.seed &
      until [ -S munge.socket ]; do sleep 0.05; done
      slurmctld -D &
      slurmd -D -N node -d ${root}/usr/sbin/slurmstepd &
      wait`,
    ],
    { cwd: folder },
  );

  const run = async (program: string, ...args: string[]) =>
    (await promisify(execFile)(join(folder, 'bin', program), args, { cwd: folder })).stdout.trim();
  await daemons.until(
    async () => (await run('sinfo', '-h', '-p', 'gpu', '-o', '%t')) === 'idle',
    'an idle node',
  );

  /** Fields of the job with this name, in squeue's format, also after its end. */
  const show = (name: string, format: string) =>
    run('squeue', '-h', '--all', '--states=all', '-n', name, '-o', format);
  const logs = join(folder, 'home/baton-slurm');
  return {
    /** For a user of this cluster. */
    env: {
      PATH: join(folder, 'bin') + delimiter + process.env.PATH,
      HOME: join(folder, 'home'),
      XDG_DATA_HOME: '',
    },
    /** Stands for the node's own disk. */
    scratch: join(folder, 'scratch'),
    bin: join(folder, 'bin'),
    /** What an allocation of the ready pool has printed. */
    logOf: (name: string) => readFileSync(join(logs, `${name}.log`), 'utf8'),
    allLogs: () => spawnSync('sh', ['-c', 'tail -n 40 *.log'], { cwd: logs, encoding: 'utf8' }).stdout,
    run,
    show,
    untilState: (name: string, state: string, timeoutMs?: number) =>
      until(async () => (await show(name, '%T')) === state, `${name} to be ${state}`, timeoutMs),
    stop: () => daemons.kill(),
  };
}

export type Slurm = Awaited<ReturnType<typeof startSlurm>>;
