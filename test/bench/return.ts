import { ADMIN_TOKEN, withNewToken } from '../support/access.js';
import type { Cluster, WorkerProcess } from '../support/cluster.js';
import { fakeGpus } from '../support/fake-gpus.js';
import { startSlowLink } from '../support/slow-link.js';
import { until } from '../support/until.js';
import { median, onCluster, repeat, report, spread, stamps } from './figures.js';

const LINK = { delayMs: 2, mbit: 400, mbitPerConnection: 400 };
const MIB = 2 ** 20;

/** Saves 1 GiB as 200 random tensors. On the other worker it first changes 10 of them. */
const SCRIPT = `
import json, os, random, signal, time
print("running", time.time(), flush=True)
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
path, count, size = os.environ["OUTPUT_DIR"] + "/model.safetensors", 200, (1 << 30) // 200
header = json.dumps({
    f"layer{n}": {"dtype": "U8", "shape": [size], "data_offsets": [n * size, (n + 1) * size]} for n in range(count)
}).encode()
is_new = not os.path.exists(path)
if is_new or os.environ.get("LOGNAME") == "other":
    with open(path, "wb" if is_new else "r+b") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for n in range(count) if is_new else random.sample(range(count), count // 20):
            file.seek(8 + len(header) + n * size)
            file.write(os.urandom(size))
time.sleep(3600)`;

interface Return {
  seconds: number;
  mib: number;
}

/** Takes the job from its worker, and gives a function that lets it come back. */
type Departure = () => Promise<() => Promise<unknown>>;

async function measure(cluster: Cluster, link: Awaited<ReturnType<typeof startSlowLink>>, rounds: number) {
  const start = (id: string, env = {}) =>
    cluster.startWorker({ id, args: ['--label', `on=${id}`], env: { ...fakeGpus([{}]).env, ...env } });
  const command = (id: string, what: string) => cluster.ok('POST', `/workers/${id}/${what}`);
  const untilJob = (check: Parameters<Cluster['untilJob']>[1]) => cluster.untilJob(id, check, 180_000);
  const carried = () => [...link.bytesByPort.values()].reduce((sum, bytes) => sum + bytes);

  await start('other', { LOGNAME: 'other' });
  await command('other', 'pause');
  let home: WorkerProcess = await start('home', link.env);
  const [borrower, owner] = [await withNewToken(cluster, 'borrower'), await withNewToken(cluster, 'owner')];
  await cluster.ok('PUT', '/users/owner', { guaranteed_gpus: 1 });
  const id = await borrower.submit({ training_script: SCRIPT, gpus: 1, max_worker_losses: 100 });
  await untilJob((job) => job.checkpoint_key);

  /** From the job's dispatch to its script's first line. */
  async function timeReturn(comeBack: () => Promise<unknown>): Promise<Return> {
    const starts = async () => stamps(await cluster.logs(id), 'running');
    const [earlier, before] = [(await starts()).length, carried()];
    await comeBack();
    const ranAt = await until(async () => (await starts())[earlier], 'the script to run', 180_000);
    const { attempts } = await cluster.job(id);
    return {
      seconds: (ranAt - Date.parse(attempts.at(-1).started_at)) / 1000,
      mib: (carried() - before) / MIB,
    };
  }

  async function changeElsewhere() {
    const { checkpoint_key } = await cluster.job(id);
    await command('other', 'resume');
    await untilJob((job) => job.checkpoint_key !== checkpoint_key);
    await command('other', 'pause');
    await untilJob('QUEUED');
  }

  const restartAfter = (end: () => Promise<unknown>) => async () => {
    await end();
    return async () => {
      home = await home.restart();
    };
  };
  const departures: Record<string, Departure> = {
    'a pre-emption': async () => {
      const request = {
        training_script: 'import time; time.sleep(3600)',
        gpus: 1,
        worker_labels: { on: 'home' },
      };
      const guaranteed = await owner.submit(request);
      await cluster.untilJob(guaranteed, 'RUNNING', 180_000);
      return () => cluster.ok('DELETE', `/jobs/${guaranteed}`);
    },
    'a drain and a restart': restartAfter(() => home.terminate()),
    'a kill and a restart': restartAfter(() => home.kill()),
  };
  for (const [name, depart] of Object.entries(departures)) {
    for (const hasChanged of [false, true]) {
      const returns = await repeat(rounds, async () => {
        const comeBack = await depart();
        await untilJob('QUEUED');
        if (hasChanged) await changeElsewhere();
        return timeReturn(comeBack);
      });
      const isMet = median(returns.map(({ seconds }) => seconds)) <= 5;
      report(
        `1 GiB after ${name}, ${hasChanged ? '5% changed' : 'unchanged'}`,
        figuresOf(returns),
        '5 s',
        isMet,
      );
    }
  }
  const cold = await repeat(rounds, async (round) => {
    await home.terminate();
    return timeReturn(async () => {
      home = await start(`cold${round}`, link.env);
    });
  });
  report('1 GiB on a worker that never had the job', figuresOf(cold));
}

function figuresOf(returns: Return[]): string {
  const of = (field: keyof Return) => returns.map((each) => each[field]);
  return `runs after ${spread(of('seconds'), 's')}; ${spread(of('mib'), 'MiB')} over the link`;
}

/** A job with a checkpoint of 1 GiB comes back to a joined worker behind a link of 400 Mbit/s. */
export function returningJob({ rounds = 3 }: { rounds?: number }) {
  // The script has no next save for a hand-off to wait for.
  const env = { BATON_ADMIN_TOKEN: ADMIN_TOKEN, BATON_PREEMPT_SECONDS: '1', BATON_DRAIN_SECONDS: '5' };
  return onCluster({ joined: true, workers: 0, env }, async (cluster) => {
    const link = await startSlowLink(LINK, [cluster.join.port, cluster.minio.port]);
    await measure(cluster, link, rounds).finally(link.stop);
  });
}
