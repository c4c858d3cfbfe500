import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../support/cluster.js';
import { startProxy } from '../support/tcp-proxy.js';
import { median, onCluster, repeat, report, spread, stamps, wallClock } from './figures.js';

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

export async function untilFreshCheckpoint(cluster: Cluster, id: string, epoch: number, round: number) {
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
