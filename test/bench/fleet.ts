import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { recoverStale } from '../../functions/sweeps/stale-recovery.js';
import { expireUploads } from '../../functions/sweeps/upload-expiry.js';
import { loadSettings } from '../../shared/config/settings.js';
import { QueueEvents } from '../../shared/queues/events.js';
import { connectRedis, untilConnected } from '../../shared/queues/redis.js';
import { Outage } from '../../shared/runtime/errors.js';
import { createLogger } from '../../shared/runtime/logger.js';
import { inParallel } from '../../shared/runtime/loops.js';
import { Heartbeats } from '../../workers/agent/heartbeats.js';
import type { Cluster } from '../support/cluster.js';
import { linkTo, OFFER, ProtocolWorker } from '../support/protocol-worker.js';
import { until } from '../support/until.js';
import { cpuMs, median, memoryMib, onCluster, repeat, report, rounded, spread, timed } from './figures.js';
import { queueInRedis } from './queued-jobs.js';

const WORKERS = 2000;
const LOST = 200;
const JOINING_AT_ONCE = 16;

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
  let heard = 0;
  /** With a real worker's loop of heartbeats, and its check of the store after every fifth. */
  async function keepBeating(worker: ProtocolWorker) {
    const claim = (assignment) => void worker.claim(assignment).catch(() => {});
    let beats = Math.floor(Math.random() * 5);
    const subject = {
      describe: () => ({ ...worker.heartbeatWith(worker.reports), offer: OFFER }),
      hear({ assignments }) {
        heard++;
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
  const serve = cluster.serveProcesses[0];
  const redisBytes = async () => Number(/used_memory:(\d+)/.exec(await redis.info('memory'))[1]);
  const holdings = async () => ({
    'KiB in the control plane': memoryMib(serve.pid, 'VmRSS') * 1024,
    'descriptors in the control plane': readdirSync(`/proc/${serve.pid}/fd`).length,
    'KiB in Redis, with its job': (await redisBytes()) / 1024,
  });

  const model = await cluster.submit({ training_script: 'pass', gpus: 8 });
  const { spec } = await cluster.json('GET', `/jobs/${model}/request`);
  /** Half of the jobs fit no worker. */
  const queue = (count: number) =>
    queueInRedis(redis, count, (n) => ({
      owner: null,
      spec: { ...spec, name: `job ${n}`, needs: { ...spec.needs, gpus: n % 2 ? 8 + (n % 10) : 0 } },
    }));
  const withoutWorkers = await holdings();
  await queue(2 * WORKERS + 200);
  const joining = await timed(() =>
    inParallel(workers, JOINING_AT_ONCE, undefined, async (worker) => {
      // Its first heartbeat may go unanswered like any other.
      await worker
        .start()
        .catch((error) => (error instanceof Outage && worker.pass) || Promise.reject(error));
      void keepBeating(worker);
    }),
  );
  report(`${WORKERS} workers have joined after`, `${rounded(joining / 1000)} s`);

  /** From a job's end until its worker has claimed the next; and one round of the sweeps that look at deadlines. */
  async function costs() {
    await until(
      async () =>
        (await redis.exists('baton:unrecorded')) === 0 && workers.every(({ tasks }) => tasks.size > 0),
      'all workers to be busy',
      180_000,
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

  const small = await costs();
  for (const [what, held] of Object.entries(await holdings()))
    report('For each worker', `${rounded((held - withoutWorkers[what]) / WORKERS)} ${what}`);
  const bytesBefore = await redisBytes();
  await queue(queued);
  const [large, bytesEach] = [await costs(), ((await redisBytes()) - bytesBefore) / queued];
  for (const part of ['dispatch', 'sweep']) {
    const ratio = median(large[part]) / median(small[part]);
    report(
      `Cost of ${part} with ${queued} queued`,
      `${spread(large[part], 'ms')}; with ${WORKERS}: ${spread(small[part], 'ms')}; ${rounded(ratio)}x`,
      '2x',
      ratio <= 2,
    );
  }
  report('Redis for each queued job', `${rounded(bytesEach)} bytes`, '2 KiB', bytesEach < 2048);

  const processes = { Redis: cluster.redis.pid, 'The control plane': serve.pid };
  const before = { heard, cpu: Object.values(processes).map(cpuMs) };
  await sleep(10_000);
  for (const [n, [name, pid]] of Object.entries(processes).entries()) {
    const [ms, beats] = [cpuMs(pid) - before.cpu[n], heard - before.heard];
    report(
      `${name} under ${WORKERS} workers' heartbeats`,
      `${rounded(ms / 100)}% of a core; ${rounded(ms / beats)} ms for each of ${rounded(beats / 10)} a second`,
    );
  }

  await serve.restart();
  const restartedAt = Date.now();
  await until(
    async () => {
      const seen = await Promise.all(workers.map(({ id }) => redis.hget(`baton:worker:${id}`, 'seen_at')));
      return seen.every((at) => Number(at) > restartedAt) || sleep(500);
    },
    'all workers to be heard again',
    180_000,
  );
  report(
    'From a restart of the killed control plane until all are heard',
    `${rounded((Date.now() - restartedAt) / 1000)} s`,
  );
  const falseDeaths = Number(await redis.hget('baton:metrics', 'attempts:lost'));
  report(`False deaths among ${WORKERS} workers by then`, String(falseDeaths), 'none', falseDeaths === 0);

  const lost = workers.slice(-LOST);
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
    `${LOST} workers lost: requeued after the end of the lease`,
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
