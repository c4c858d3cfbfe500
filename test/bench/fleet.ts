import { setTimeout as sleep } from 'node:timers/promises';
import { recoverStale } from '../../functions/sweeps/stale-recovery.js';
import { expireUploads } from '../../functions/sweeps/upload-expiry.js';
import { loadSettings } from '../../shared/config/settings.js';
import { QueueEvents } from '../../shared/queues/events.js';
import { connectRedis, untilConnected } from '../../shared/queues/redis.js';
import { createLogger } from '../../shared/runtime/logger.js';
import { Heartbeats } from '../../workers/agent/heartbeats.js';
import type { Cluster } from '../support/cluster.js';
import { linkTo, OFFER, ProtocolWorker } from '../support/protocol-worker.js';
import { until } from '../support/until.js';
import { cpuMs, median, onCluster, repeat, report, rounded, spread, timed } from './figures.js';

const WORKERS = 1000;

/** Half of the jobs fit no worker. */
function submit(cluster: Cluster, count: number) {
  return cluster.submitBatch(
    Array.from({ length: count }, (_, n) => ({
      training_script: 'pass',
      name: `job ${n}`,
      gpus: n % 2 ? 8 + (n % 10) : 0,
    })),
  );
}

async function measure(cluster: Cluster, queued: number) {
  const settings = loadSettings({ BATON_LOG_LEVEL: 'silent' });
  const log = createLogger('bench', settings);
  const redis = connectRedis(cluster.redis.url, settings, log);
  await untilConnected(redis);
  const events = new QueueEvents(redis, log);
  const workers = Array.from(
    { length: WORKERS },
    (_, n) => new ProtocolWorker(linkTo({ url: cluster.url, token: cluster.join.token }), `w${n}`, {}, 1000),
  );
  const beating = new Map<ProtocolWorker, Heartbeats>();
  /** With a real worker's loop of heartbeats, and its check of the store after every fifth. */
  async function keepBeating(worker: ProtocolWorker) {
    const claim = (assignment) => void worker.claim(assignment).catch(() => {});
    let beats = Math.floor(Math.random() * 5);
    const subject = {
      describe: () => ({ ...worker.heartbeatWith(worker.reports), offer: OFFER }),
      hear({ assignments }) {
        assignments.forEach(claim);
        if (++beats % 5 === 0) worker.link.checkStore({ pass: worker.pass }).catch(() => {});
      },
      replaced() {},
    };
    const heartbeats = new Heartbeats(worker.link, subject, log);
    worker.onEvent = (event) => (event.kind === 'assignment' ? claim(event.assignment) : heartbeats.beat());
    beating.set(worker, heartbeats);
    await heartbeats.keepBeating(settings.heartbeatMs);
  }
  for (const worker of workers) void keepBeating(await worker.start());

  /** From a job's end until its worker has claimed the next; and one round of the sweeps that look at deadlines. */
  async function costs() {
    await until(
      async () =>
        (await redis.exists('baton:unrecorded')) === 0 && workers.every(({ tasks }) => tasks.size > 0),
      'all workers to be busy',
    );
    const turnover = await repeat(41, async (n) => {
      const [task] = workers[n].tasks.values();
      await sleep(50);
      return timed(async () => {
        await workers[n].finish(task);
        while (workers[n].tasks.size === 0) await sleep(1);
      });
    });
    const deps = { redis, events, settings, log };
    return {
      dispatch: turnover,
      sweep: await repeat(41, () => timed(() => recoverStale(deps).then(() => expireUploads(deps)))),
    };
  }
  const memory = async () => Number(/used_memory:(\d+)/.exec(await redis.info('memory'))[1]);
  async function restartControlPlane(when: string) {
    await cluster.serveProcesses.at(-1).restart();
    await sleep(settings.leaseMs);
    const count = Number(await redis.hget('baton:metrics', 'attempts:lost'));
    const what = `False deaths among ${WORKERS} workers so far, after killing the control plane ${when}`;
    report(what, String(count), 'none', count === 0);
  }

  await submit(cluster, 2 * WORKERS + 200);
  const small = await costs();
  await restartControlPlane('while leases are at their shortest');
  const memoryBefore = await memory();
  const thousand = await timed(() => submit(cluster, 1000));
  const batches = await repeat(queued / 10_000, () => timed(() => submit(cluster, 10_000)));
  const [large, bytesEach] = [await costs(), ((await memory()) - memoryBefore) / (queued + 1000)];
  const growth = median(batches) / thousand;
  report(
    'Batch of 10,000 jobs',
    `${spread(
      batches.map((ms) => ms / 1000),
      's',
    )}; of 1,000: ${rounded(thousand / 1000)} s; ${rounded(growth)}x`,
    'linear',
    growth <= 15,
  );
  for (const part of ['dispatch', 'sweep']) {
    const ratio = median(large[part]) / median(small[part]);
    report(
      `Cost of ${part} with ${queued} queued`,
      `${spread(large[part], 'ms')}; with 1,000: ${spread(small[part], 'ms')}; ${rounded(ratio)}x`,
      '2x',
      ratio <= 2,
    );
  }
  report('Redis for each queued job', `${rounded(bytesEach)} bytes`, '2 KiB', bytesEach < 2048);
  const processes = { Redis: cluster.redis.pid, 'The control plane': cluster.serveProcesses.at(-1).pid };
  const before = Object.values(processes).map(cpuMs);
  await sleep(10_000);
  for (const [n, [name, pid]] of Object.entries(processes).entries())
    report(
      `${name} under ${WORKERS} workers' heartbeats`,
      `${rounded((cpuMs(pid) - before[n]) / 100)}% of a core`,
    );
  await restartControlPlane(`with ${queued} queued`);

  const lost = workers.slice(-200);
  for (const worker of lost) beating.get(worker).stop();
  await sleep(1500);
  const jobIds = lost.map(({ tasks }) => [...tasks.values()][0].job_id);
  const leaseEnds = (await redis.zmscore('baton:deadlines:lease', ...jobIds)).map(Number);
  await sleep(Math.max(...leaseEnds) - Date.now());
  const late = await repeat(jobIds.length, async (n) => {
    const job = await cluster.untilJob(jobIds[n], ({ attempts }) => attempts[0].outcome);
    return (Date.parse(job.attempts[0].ended_at) - leaseEnds[n]) / 1000;
  });
  report(
    '200 workers lost: requeued after the end of the lease',
    spread(late, 's'),
    'all within 2 s',
    Math.max(...late) <= 2,
  );

  for (const worker of workers) {
    beating.get(worker).stop();
    worker.hangUp();
    worker.link.close();
  }
  redis.disconnect();
}

export function fleet({ queued }: { queued: number }) {
  return onCluster({ workers: 0, joined: true }, (cluster) => measure(cluster, queued));
}
