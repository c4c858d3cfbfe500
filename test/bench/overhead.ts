import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import pLimit from 'p-limit';
import { BATON_MAIN } from '../support/baton.js';
import {
  completed,
  cpuMs,
  median,
  memoryMib,
  onCluster,
  PYTHON,
  repeat,
  report,
  rounded,
  spread,
  stamps,
  timed,
  wallClock,
} from './figures.js';

const FIRST_LINE = 'import time; print("started", time.time())';
const directly = (script: string) => promisify(execFile)(PYTHON, ['-c', script]);

export function latency() {
  return onCluster({}, async (cluster) => {
    const sample = async (start: () => Promise<string>) => {
      // The cluster is to be idle.
      await sleep(150);
      const submitted = wallClock();
      return stamps(await start(), 'started')[0] - submitted;
    };
    const pairs = await repeat(35, async () => [
      await sample(async () => (await directly(FIRST_LINE)).stdout),
      await sample(async () =>
        cluster.logs((await completed(cluster, await cluster.submit(FIRST_LINE))).job_id),
      ),
    ]);
    const [direct, baton] = [0, 1].map((side) => pairs.slice(5).map((pair) => pair[side]));
    const ratio = median(baton) / median(direct);
    const sandbox = (await cluster.workers())[0].sandbox;
    report(
      `Submit to first line (sandbox ${sandbox})`,
      `${spread(baton, 'ms')}; direct ${spread(direct, 'ms')}; ${rounded(ratio)}x`,
      '5x',
      ratio <= 5,
    );
  });
}

export function throughput() {
  return onCluster({ env: { BATON_SLOTS: '2' } }, async (cluster) => {
    const hundred = Array.from({ length: 100 });
    const pairs = await repeat(3, async (round) => [
      1e5 / (await timed(() => pLimit(2).map(hundred, () => directly('pass')))),
      1e5 /
        (await timed(async () => {
          for (const _ of hundred) await cluster.submit({ training_script: 'pass', group: `round${round}` });
          const { counts } = await cluster.json('GET', `/groups/round${round}?wait=280`);
          if (counts.COMPLETED !== 100) throw new Error(JSON.stringify(counts));
        })),
    ]);
    const [direct, baton] = [0, 1].map((side) => pairs.map((pair) => pair[side]));
    const share = (100 * median(baton)) / median(direct);
    report(
      '100 empty jobs on 2 slots',
      `${spread(baton, 'a second')}; direct ${spread(direct, 'a second')}; ${rounded(share)}%`,
      '12%',
      share >= 12,
    );
    const parts = {
      serve: cluster.serveProcesses[0],
      worker: cluster.workerProcesses[0],
      Redis: cluster.redis,
      MinIO: cluster.minio,
    };
    report(
      'CPU for each of them',
      Object.entries(parts)
        .map(([name, { pid }]) => `${name} ${rounded(cpuMs(pid) / 300)} ms`)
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
    const [bare, baton] = [0, 1].map((side) => pairs.map((pair) => pair[side]));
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
    const [cpu, workerMib, serveMib] = [0, 1, 2].map((column) => samples.map((sample) => sample[column]));
    report('Idle worker, CPU', spread(cpu, '% of a core'), '1%', median(cpu) < 1);
    report('Idle worker, memory', spread(workerMib, 'MiB'), '100 MiB', median(workerMib) < 100);
    report('Idle serve, memory', spread(serveMib, 'MiB'), '150 MiB', median(serveMib) < 150);
  });
}
