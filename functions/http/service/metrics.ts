import { NOTICE_OUTCOMES } from '../../../shared/contracts/notice.js';
import { ATTEMPT_OUTCOMES, WORKER_STATES } from '../../../shared/contracts/states.js';
import { route } from '../../route.js';
import { fewestNodes } from '../../scheduling/node-counts.js';
import { type JobQueue, readQueues } from '../../state/fleet/read-queues.js';
import { readWorkers } from '../../state/fleet/read-workers.js';
import { countJobs } from '../../state/jobs/count-jobs.js';
import { readCounters } from '../../state/upkeep/read-counters.js';
import { workerState } from '../views/worker-view.js';

/** A sample's name after the metric's own, such as `{state="idle"}` or `_sum`, and its value. */
type Sample = [suffix: string, value: number];
type Counters = Awaited<ReturnType<typeof readCounters>>;

// Written out here because the counts live in Redis, and prom-client's histograms cannot be loaded from there.
function metric(
  type: 'gauge' | 'counter' | 'histogram',
  name: string,
  help: string,
  samples: Sample[] | number,
): string {
  const lines = (typeof samples === 'number' ? [['', samples]] : samples).map(
    ([suffix, value]) => `baton_${name}${suffix} ${value}\n`,
  );
  return `# HELP baton_${name} ${help}\n# TYPE baton_${name} ${type}\n${lines.join('')}`;
}

function labelled(label: string, values: Iterable<[string | number, number]>): Sample[] {
  return [...values].map(([key, value]) => [`{${label}="${key}"}`, value]);
}

function histogram({ counters, buckets }: Counters, name: string, help: string): string {
  let total = 0;
  const samples = [...buckets, '+Inf'].map((bound): Sample => {
    total += Number(counters[`${name}:${bound}`] ?? 0);
    return [`_bucket{le="${bound}"}`, total];
  });
  return metric('histogram', `${name}_seconds`, help, [
    ...samples,
    ['_sum', Number(counters[`${name}:sum`] ?? 0)],
    ['_count', total],
  ]);
}

function demandByGpus(queues: JobQueue[]): Map<number, number> {
  // An autoscaler needs a series that reads 0, not one that vanishes.
  const demand = new Map([0, 1, 2, 4, 8].map((gpus) => [gpus, 0]));
  for (const { needs, length } of queues)
    demand.set(needs.gpus, (demand.get(needs.gpus) ?? 0) + length * fewestNodes(needs));
  return demand;
}

export const metrics = route({
  method: 'get',
  path: '/metrics',
  summary: 'Prometheus metrics for the whole cluster; every control plane gives the same',
  roles: ['user'],
  responses: { 200: ['text/plain'] },
  async handle(_input, { redis }) {
    const [jobs, queues, workers, counted] = await Promise.all([
      countJobs(redis),
      readQueues(redis, 1),
      readWorkers(redis, 'live'),
      readCounters(redis, {}),
    ]);
    const count = (name: string): number => Number(counted.counters[name] ?? 0);
    const states = workers.map(workerState);
    const longestWaitMs = queues.reduce(
      (longest, queue) => Math.max(longest, queue.jobs[0]?.waited_ms ?? 0),
      0,
    );
    const stream = [
      metric('gauge', 'jobs', 'Jobs by state.', labelled('state', Object.entries(jobs))),
      metric(
        'gauge',
        'queue_depth',
        'Jobs that wait only for a worker.',
        queues.reduce((sum, queue) => sum + queue.length, 0),
      ),
      metric(
        'gauge',
        'queued_demand',
        'Nodes that the jobs which wait only for workers need to start, by the GPUs of each.',
        labelled('gpus', demandByGpus(queues)),
      ),
      metric(
        'gauge',
        'queue_head_wait_seconds',
        'The longest wait of a job that is first among those with its needs.',
        longestWaitMs / 1000,
      ),
      histogram(counted, 'queue_wait', 'From being ready until being given to a worker.'),
      metric(
        'counter',
        'attempts_total',
        'Attempts that ended, by outcome.',
        labelled(
          'outcome',
          ATTEMPT_OUTCOMES.map((outcome) => [outcome, count(`attempts:${outcome}`)]),
        ),
      ),
      metric(
        'counter',
        'reclaimed_attempts_total',
        'Lost attempts whose worker returned in time to keep the job.',
        count('reclaimed_attempts'),
      ),
      metric(
        'counter',
        'fenced_writes_total',
        'Writes refused because the attempt was superseded.',
        count('fenced_writes'),
      ),
      metric(
        'counter',
        'timeouts_total',
        'Attempts that ran past attempt_timeout_seconds, or stalled.',
        count('attempts:timed_out'),
      ),
      metric(
        'counter',
        'preemptions_total',
        'Attempts that were asked to make room for a guaranteed job.',
        count('preemptions'),
      ),
      histogram(counted, 'recovery', "From a lost worker's last heartbeat until the script runs again."),
      metric(
        'gauge',
        'checkpoint_age_seconds',
        'The longest that any running job has gone without a checkpoint.',
        counted.oldest_checkpoint_ms / 1000,
      ),
      metric(
        'counter',
        'checkpoint_uploaded_bytes_total',
        'Bytes uploaded by committed checkpoints.',
        count('checkpoint_uploaded_bytes'),
      ),
      histogram(counted, 'checkpoint_duration', 'How long checkpoints took.'),
      metric(
        'counter',
        'notices_total',
        'Notices by what became of them. Each failed try that will be repeated counts as retried.',
        labelled(
          'outcome',
          NOTICE_OUTCOMES.map((outcome) => [outcome, count(`notices:${outcome}`)]),
        ),
      ),
      metric(
        'gauge',
        'workers',
        'Live workers by state.',
        labelled(
          'state',
          WORKER_STATES.map((state) => [state, states.filter((each) => each === state).length]),
        ),
      ),
    ];
    return { status: 200, headers: { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' }, stream };
  },
});
