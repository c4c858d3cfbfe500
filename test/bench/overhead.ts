import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { descendsFrom, numbersIn } from '../../workers/process/proc-table.js';
import { BATON_MAIN } from '../support/baton.js';
import type { Cluster, ClusterOptions } from '../support/cluster.js';
import {
  completed,
  cpuMs,
  median,
  memoryMib,
  onCluster,
  repeat,
  report,
  rounded,
  spread,
  stamps,
  timed,
  wallClock,
} from './figures.js';
import { type Peer, withPeer } from './peers.js';

const FIRST_LINE = 'import time; print("started", time.time())';
const JOBS = 100;
const NO_HYPERQUEUE = 'not installed; set HYPERQUEUE_PYTHON to a Python that has it';

function besidePeers(
  options: ClusterOptions,
  measure: (cluster: Cluster, direct: Peer, hyperQueue?: Peer) => Promise<void>,
) {
  return withPeer('direct', (direct) =>
    withPeer('hyperqueue', (hyperQueue) =>
      onCluster(options, (cluster) => measure(cluster, direct, hyperQueue)),
    ),
  );
}

const columns = (rows: number[][]) => rows[0].map((_, column) => rows.map((row) => row[column]));

async function cpuOfTreeMs(root: number): Promise<number> {
  const descendants = (await numbersIn('/proc')).filter((pid) => descendsFrom(pid, root));
  return descendants.reduce((sum, pid) => sum + cpuMs(pid), cpuMs(root));
}

export function latency() {
  return besidePeers({}, async (cluster, directly, onHyperQueue) => {
    const onBaton = async () => {
      const submitted = wallClock();
      const { job_id } = await completed(cluster, await cluster.submit(FIRST_LINE));
      const [started] = stamps(await cluster.logs(job_id), 'started');
      // As after a peer's job, the machine is to be idle again.
      await sleep(150);
      return started - submitted;
    };
    const rounds = await repeat(35, async () => [
      await onBaton(),
      await directly(1),
      await onHyperQueue?.(1),
    ]);
    const [baton, direct, hyperQueue] = columns(rounds.slice(5));
    const times = (other: number[]) => median(baton) / median(other);
    const beside = (other: number[]) => `${spread(other, 'ms')}; Baton takes ${rounded(times(other))}x`;
    report(`Submit to first line (sandbox ${(await cluster.workers())[0].sandbox})`, spread(baton, 'ms'));
    report('  direct', beside(direct));
    if (onHyperQueue) report('  HyperQueue', beside(hyperQueue), '2x', times(hyperQueue) <= 2);
    else report('  HyperQueue', NO_HYPERQUEUE);
  });
}

export function throughput() {
  return besidePeers({ env: { BATON_SLOTS: '2' } }, async (cluster, directly, onHyperQueue) => {
    const parts = {
      serve: cluster.serveProcesses[0],
      'worker with its jobs': cluster.workerProcesses[0],
      Redis: cluster.redis,
      MinIO: cluster.minio,
    };
    const cpuSoFar = () => Promise.all(Object.values(parts).map(({ pid }) => cpuOfTreeMs(pid)));
    const cpuPerJob: number[][] = [];
    const onBaton = async (group: string) => {
      const before = await cpuSoFar();
      const took = await timed(async () => {
        await repeat(JOBS, () => cluster.submit({ training_script: 'pass', group }));
        const { counts } = await cluster.json('GET', `/groups/${group}?wait=280`);
        if (counts.COMPLETED !== JOBS) throw new Error(JSON.stringify(counts));
      });
      // The last jobs' clean-up counts as their CPU, and must not slow a peer down.
      await sleep(500);
      cpuPerJob.push((await cpuSoFar()).map((ms, part) => (ms - before[part]) / JOBS));
      return took;
    };
    const rounds = await repeat(4, async (round) =>
      [await onBaton(`round${round}`), await directly(JOBS), await onHyperQueue?.(JOBS)].map(
        (ms) => (1000 * JOBS) / ms,
      ),
    );
    // The first round loads and compiles code.
    const [baton, direct, hyperQueue] = columns(rounds.slice(1));
    const cpu = columns(cpuPerJob.slice(1)).map(median);
    const share = (other: number[]) => median(baton) / median(other);
    const beside = (other: number[]) =>
      `${spread(other, 'a second')}; Baton has ${rounded(100 * share(other))}%`;
    report(`${JOBS} empty jobs on 2 slots`, spread(baton, 'a second'));
    report('  direct', beside(direct));
    if (onHyperQueue) report('  HyperQueue', beside(hyperQueue), 'a third', share(hyperQueue) >= 1 / 3);
    else report('  HyperQueue', NO_HYPERQUEUE);
    report(
      'CPU for each of them',
      Object.keys(parts)
        .map((name, part) => `${name} ${rounded(cpu[part])} ms`)
        .join(', '),
    );
  });
}

export function cliStart() {
  return onCluster({ workers: 0 }, async (cluster) => {
    // Loading extra certificates would slow both sides down, and flatter the ratio.
    const env = { ...process.env, BATON_URL: cluster.url, NODE_EXTRA_CA_CERTS: undefined };
    const node = (...args: string[]) => timed(() => promisify(execFile)(process.execPath, args, { env }));
    const pairs = await repeat(15, async () => [await node('-e', '0'), await node(BATON_MAIN, 'ls')]);
    const [bare, baton] = columns(pairs);
    const ratio = median(baton) / median(bare);
    report(
      '`baton ls`, start to exit',
      `${spread(baton, 'ms')}; \`node -e 0\` ${spread(bare, 'ms')}; ${rounded(ratio)}x`,
      '3x',
      ratio <= 3,
    );
  });
}

export function idle() {
  return onCluster({}, async (cluster) => {
    await completed(cluster, await cluster.submit('pass'));
    const [worker, serve] = [cluster.workerProcesses[0].pid, cluster.serveProcesses[0].pid];
    // V8 gives back what start-up used only after a quiet spell, and may wait 100 s for one.
    await sleep(120_000);
    const samples = await repeat(3, async () => {
      const before = cpuMs(worker);
      const wall = await timed(() => sleep(10_000));
      return [(100 * (cpuMs(worker) - before)) / wall, memoryMib(worker, 'VmRSS'), memoryMib(serve, 'VmRSS')];
    });
    const [cpu, workerMib, serveMib] = columns(samples);
    report('Idle worker, CPU', spread(cpu, '% of a core'), '1%', median(cpu) < 1);
    report('Idle worker, memory', spread(workerMib, 'MiB'), '100 MiB', median(workerMib) < 100);
    report('Idle serve, memory', spread(serveMib, 'MiB'), '150 MiB', median(serveMib) < 150);
  });
}
