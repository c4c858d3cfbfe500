import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import type { Cluster } from '../support/cluster.js';
import { ranksJob } from '../support/ranks.js';
import { until } from '../support/until.js';
import { median, onCluster, repeat, report, rounded, spread, wallClock } from './figures.js';
import { untilFreshCheckpoint } from './recovery.js';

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
  await cluster.untilIdle();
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

/** Seconds from freezing the worker of this rank until the other's script is gone, which closes its socket. */
async function freezeAndTime(cluster: Cluster, rank: number, round: number): Promise<number> {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const connected = once(server, 'connection');
  const script = `
if RANK != ${rank} and EPOCH == 1:
    held = socket.create_connection(("127.0.0.1", ${(server.address() as AddressInfo).port}))
signal.signal(signal.SIGTERM, signal.SIG_IGN)
save(f"shard-{RANK}.json", 1)
forever()`;
  const id = await cluster.submit(ranksJob(script, { max_worker_losses: 0 }));
  const [socket] = await connected;
  await untilFreshCheckpoint(cluster, id, 1, round);
  const worker = cluster.worker((await cluster.job(id)).attempts[0].members[rank].worker_id);
  const frozenAt = wallClock();
  worker.freeze();
  await once(socket.resume(), 'close');
  const seconds = (wallClock() - frozenAt) / 1000;
  server.close();
  await cluster.untilJob(id, 'FAILED');
  await worker.restart();
  await cluster.untilIdle();
  return seconds;
}

export function frozenNode() {
  return onCluster({ workers: 2 }, async (cluster) => {
    for (const rank of [0, 1]) {
      const seconds = await repeat(5, (round) => freezeAndTime(cluster, rank, round));
      const measure = `Rank ${rank} of two nodes frozen, until the other's script is gone`;
      report(measure, spread(seconds, 's'), 'the lease of 5 s, plus 2', Math.max(...seconds) <= 7);
    }
  });
}
