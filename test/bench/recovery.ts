import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../support/cluster.js';
import { startProxy } from '../support/tcp-proxy.js';
import { until } from '../support/until.js';
import { median, onCluster, repeat, report, rounded, spread, stamps, wallClock } from './figures.js';

/** Saves 16 MiB at start and on SIGTERM. */
const SCRIPT = `
import os, signal, sys, time
print("started", time.time())
def save():
    with open(os.environ["OUTPUT_DIR"] + "/weights", "wb") as file:
        file.write(os.urandom(16 << 20))
def leave(*_):
    save()
    print("exiting", time.time())
    os._exit(0)
signal.signal(signal.SIGTERM, leave)
save()
time.sleep(3600)
`;

async function untilFreshCheckpoint(cluster: Cluster, id: string, epoch: number, round: number) {
  const job = await cluster.untilJob(id, ({ checkpoint }) => checkpoint?.epoch === epoch);
  // Faults come at different moments between two heartbeats.
  await sleep((round * 370) % 1000);
  return cluster.worker(job.worker_id);
}

export function recovery() {
  return onCluster({ workers: 2 }, async (cluster) => {
    const id = await cluster.submit({ training_script: SCRIPT, max_worker_losses: 99 });
    let epoch = 1;
    const measure = (fault: 'kill' | 'freeze' | 'terminate') =>
      repeat(5, async (round) => {
        const worker = await untilFreshCheckpoint(cluster, id, epoch++, round);
        const faultAt = wallClock();
        void worker[fault]();
        const log = await cluster.untilLog(id, new RegExp(`Attempt ${epoch} [^]*\nstarted`));
        await worker.restart();
        return (
          (stamps(log, 'started').at(-1) -
            (fault === 'terminate' ? stamps(log, 'exiting').at(-1) : faultAt)) /
          1000
        );
      });
    for (const [fault, measureName, target] of [
      ['kill', 'Worker killed, until the script runs elsewhere', 2.5],
      ['freeze', 'Worker frozen, until the script runs elsewhere', 7],
      ['terminate', "Drain, from the script's exit until it runs elsewhere", 1],
    ] as const) {
      const seconds = await measure(fault);
      report(measureName, spread(seconds, 's'), `${target} s`, median(seconds) <= target);
    }
  });
}

/** The nodes share 16 MiB between them. Each saves anew at every start, so every checkpoint is fresh. */
const SHARDED_SCRIPT = `
import os, time
print("started", time.time())
rank, nodes = os.environ.get("BATON_NODE_RANK", "0"), int(os.environ.get("BATON_NODES", "1"))
with open(f"{os.environ['OUTPUT_DIR']}/shard-{rank}", "wb") as file:
    file.write(os.urandom((16 << 20) // nodes))
time.sleep(3600)
`;

/** Seconds from killing the worker of this rank until the last script of the next attempt has started. */
async function killAndTime(cluster: Cluster, nodes: number, rank: number, round: number): Promise<number> {
  const id = await cluster.submit({ training_script: SHARDED_SCRIPT, nodes });
  await untilFreshCheckpoint(cluster, id, 1, round);
  const worker = cluster.worker((await cluster.job(id)).attempts[0].members[rank].worker_id);
  const killedAt = wallClock();
  void worker.kill();
  const starts = await until(async () => {
    const lines = [...(await cluster.logs(id)).matchAll(/started ([\d.]+)$/gm)];
    return lines.length >= 2 * nodes && lines.map(([, seconds]) => Number(seconds) * 1000);
  }, 'the scripts to start again');
  await cluster.ok('DELETE', `/jobs/${id}`);
  await worker.restart();
  await until(async () => (await cluster.workers()).every(({ state }) => state === 'idle'), 'idle workers');
  return (Math.max(...starts) - killedAt) / 1000;
}

export function nodeRecovery() {
  return onCluster({ workers: 3 }, async (cluster) => {
    // In turns, so that a drift in the machine's speed touches all three alike.
    const rounds = await repeat(7, async (round) => ({
      alone: await killAndTime(cluster, 1, 0, round),
      ranks: [await killAndTime(cluster, 2, 0, round), await killAndTime(cluster, 2, 1, round)],
    }));
    const alone = rounds.map((round) => round.alone);
    report('One node killed, until the script runs elsewhere', spread(alone, 's'));
    for (const rank of [0, 1]) {
      const seconds = rounds.map(({ ranks }) => ranks[rank]);
      const ratio = median(seconds) / median(alone);
      const measure = `Rank ${rank} of two nodes killed, until both scripts run again`;
      report(measure, `${spread(seconds, 's')}; ${rounded(ratio)}x`, '1.5x', ratio <= 1.5);
    }
  });
}

export function droppedConnection() {
  return onCluster({ workers: 0 }, async (cluster) => {
    const proxy = await startProxy(cluster.redis.port);
    await cluster.startWorker({ env: { BATON_REDIS_URL: proxy.via(cluster.redis.url) } });
    const id = await cluster.submit(SCRIPT);
    await untilFreshCheckpoint(cluster, id, 1, 0);
    await cluster.startWorker();
    await repeat(10, async () => {
      proxy.cut();
      await sleep(1370);
    });
    const moves = (await cluster.job(id)).epoch - 1;
    report('Connections dropped 10 times', `${moves} moves`, 'none', moves === 0);
    await proxy.stop();
  });
}
