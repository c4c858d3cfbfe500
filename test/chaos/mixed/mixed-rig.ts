import { join } from 'node:path';
import { reservePort } from '../../../infra/local/ports.js';
import { Baton } from '../../../shared/client/baton.js';
import { frameworksPython } from '../../frameworks/python.js';
import { ADMIN_TOKEN, NO_BACKENDS, withNewToken } from '../../support/access.js';
import { QUICK_SETTINGS } from '../../support/baton.js';
import { type Cluster, type ServeProcess, startCluster } from '../../support/cluster.js';
import { fakeGpus } from '../../support/fake-gpus.js';
import { LocalPools } from '../../support/local-pool.js';
import { AwsMock } from '../../support/metadata-services.js';
import { buildRelease, FORMAT_1 } from '../../support/release.js';
import { startProxy } from '../../support/tcp-proxy.js';
import { tempFolder } from '../../support/temp-folder.js';
import { type Node, Rig, SETTINGS } from '../rig.js';
import { type Supplies, startSupplies } from './supplies.js';

export const GPUS_EACH = 2;
export const SITES = ['east', 'west'];

/** A worker's exit ends its machine. One that left by itself in an outage would otherwise count against `max`. */
const END_EMPTY_MACHINES = `for machine in machines/*; do
  [ ! -s "$machine" ] || ps -o stat= -p "$(cat "$machine")" | grep -qv Z || rm -f "$machine"
done`;

interface WorkerPlan {
  kind: string;
  /** The role of the token that it joins with. Without one, it has the two URLs. */
  role?: 'worker' | 'guest';
  /** Each site has a worker for any job, so a job that is bound to one moves between a few kinds. */
  site?: string;
  sandbox?: boolean;
  slots: number;
  args?: string[];
  env?: NodeJS.ProcessEnv;
  main?: string;
}

/** What faults can do to the workers' machines. */
function machineParts(cloud: AwsMock) {
  const healthyGpus = Array.from({ length: GPUS_EACH }, () => ({}));
  return {
    healthyGpus,
    gpus: { direct: fakeGpus(healthyGpus), joined: fakeGpus(healthyGpus) },
    /** While this file exists, the desktop's owner is at work. */
    ownerFile: join(tempFolder(), 'owner'),
    cloud,
  };
}

type Machines = ReturnType<typeof machineParts>;

async function workerPlans(
  { gpus, ownerFile, cloud }: Machines,
  { workerEnv }: Supplies,
  frameworks: boolean,
): Promise<Record<string, WorkerPlan>> {
  const { main } = await buildRelease(FORMAT_1);
  const withGpus = ({ env }: Machines['gpus']['direct']) => ({
    ...env,
    PATH: env.PATH.replace(String(process.env.PATH), workerEnv.PATH),
  });
  return {
    direct: { kind: 'direct, GPUs', site: 'east', slots: 3, env: withGpus(gpus.direct) },
    joined: {
      ...{ kind: 'joined, sandbox, GPUs', role: 'worker', site: 'west', sandbox: true },
      ...{ slots: 3, env: withGpus(gpus.joined) },
    },
    desktop: {
      ...{ kind: 'direct, sandbox, --available-when', site: 'east', sandbox: true },
      ...{ slots: 1, args: ['--available-when', `test ! -e ${ownerFile}`] },
    },
    spot: {
      ...{ kind: 'joined, --notice, at times --deadline', role: 'worker', site: 'west' },
      ...{ slots: 1, args: ['--notice', 'aws'], env: { BATON_NOTICE_URL: cloud.url } },
    },
    guest: {
      ...{ kind: 'guest, sandbox, --require-approval', role: 'guest', site: 'west', sandbox: true },
      ...{ slots: 1, args: ['--require-approval'] },
    },
    'old-direct': { kind: 'first release, direct, sandbox', site: 'east', sandbox: true, slots: 2, main },
    'old-joined': { kind: 'first release, joined', role: 'worker', site: 'west', slots: 1, main },
    ...(frameworks && {
      torch: {
        ...{ kind: 'direct, sandbox, PyTorch', sandbox: true },
        ...{ slots: 1, env: { BATON_PYTHON: await frameworksPython() } },
      },
    }),
  };
}

/** Each worker has its id as the label `worker`. */
async function startNode(cluster: Cluster, supplies: Supplies, id: string, plan: WorkerPlan): Promise<Node> {
  const { kind, role, site, sandbox, slots, main } = plan;
  const link = await startProxy(role ? Number(new URL(cluster.url).port) : cluster.redis.port);
  const reach = role
    ? {
        ...NO_BACKENDS,
        BATON_JOIN_URL: link.via(cluster.url),
        BATON_TOKEN: (await withNewToken(cluster, id, role)).token,
        AWS_ACCESS_KEY_ID: undefined,
      }
    : { BATON_REDIS_URL: link.via(cluster.redis.url) };
  const args = [
    ...['--slots', String(slots), '--sandbox', sandbox ? 'bwrap' : 'none', '--label', `worker=${id}`],
    ...(site ? ['--label', `site=${site}`, '--label', 'takes=any'] : []),
    ...supplies.mounts.flatMap((path) => ['--mount', path]),
    ...(plan.args ?? []),
  ];
  const env = { ...supplies.workerEnv, ...reach, ...plan.env };
  const workDir = tempFolder();
  const startWith = (flags: string[]) =>
    cluster.startWorker({ id, workDir, args: [...args, ...flags], env, main });
  return { kind, link, startWith, worker: await startWith([]) };
}

/** A cluster with authentication, two users, a pool, and a worker of every kind. */
export class MixedRig extends Rig {
  private constructor(
    cluster: Cluster,
    serves: ServeProcess[],
    nodes: Node[],
    readonly machines: Machines,
    readonly supplies: Supplies,
    readonly pool: LocalPools,
    readonly users: Record<'guaranteed' | 'borrower', Baton>,
  ) {
    super(cluster, serves, nodes);
  }

  static async startMixed(frameworks: boolean): Promise<MixedRig> {
    const [supplies, machines] = [await startSupplies(), machineParts(await new AwsMock().start())];
    const plans = await workerPlans(machines, supplies, frameworks);
    const settings = { ...SETTINGS, BATON_HEARTBEAT_SECONDS: '0.5', BATON_PREEMPT_SECONDS: '3' };
    const { port } = await reservePort();
    const offers = { slots: 2, labels: { worker: 'pool', takes: 'any' } };
    const times = {
      idle_seconds: 5,
      command_timeout_seconds: 20,
      join_timeout_seconds: 60,
      lost_seconds: 20,
    };
    const pool = new LocalPools(
      [{ offers, ...times, env: { ...QUICK_SETTINGS, ...settings, ...supplies.workerEnv } }],
      { joinUrl: `http://127.0.0.1:${port}`, workers: true },
    );
    pool.write('list.hook', `[ ! -e list.fails ] || exit 1\n${END_EMPTY_MACHINES}`);
    const env = { ...settings, BATON_ADMIN_TOKEN: ADMIN_TOKEN, BATON_POOLS_FILE: pool.file };
    const cluster = await startCluster({ serves: 0, workers: 0, store: 's3', joined: false, env });
    const serves = await Promise.all([
      cluster.startServe({ port }),
      cluster.startServe({ args: ['--only', 'handlers'] }),
    ]);
    const nodes = await Promise.all(
      Object.entries(plans).map(([id, plan]) => startNode(cluster, supplies, id, plan)),
    );
    const userNamed = async (name: string) =>
      new Baton({ ...(await withNewToken(cluster, name)), firstContactSeconds: 300 });
    const users = { guaranteed: await userNamed('guaranteed'), borrower: await userNamed('borrower') };
    await cluster.ok('PUT', '/users/guaranteed', { guaranteed_gpus: GPUS_EACH });
    return new MixedRig(cluster, serves, nodes, machines, supplies, pool, users);
  }

  nodesNamed(...ids: string[]): Node[] {
    return this.nodes.filter(({ worker }) => ids.includes(worker.id));
  }

  override outputs() {
    const launched = this.pool
      .callsOf('start')
      .map((id) => ({ id, name: `worker ${id}`, output: this.pool.read(`${id}.log`) }));
    return [...super.outputs(), ...launched];
  }

  override async stop(): Promise<void> {
    await Promise.all([super.stop(), this.supplies.stop()]);
    this.pool.killWorkers();
    this.machines.cloud.stop();
  }
}
