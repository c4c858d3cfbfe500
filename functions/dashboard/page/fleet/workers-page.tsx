import type { JSX } from 'preact';
import type { PoolList } from '../../../../shared/contracts/pool.js';
import type { Review } from '../../../../shared/contracts/review.js';
import { isWorkerRole, type Role } from '../../../../shared/contracts/states.js';
import type { Worker, WorkerList } from '../../../../shared/contracts/worker.js';
import { plural } from '../../../../shared/runtime/units.js';
import { usePolled } from '../api/polling.js';
import { Empty } from '../parts/layout.js';
import { useTitle } from '../parts/navigation.js';
import { WaitingReviews } from '../review/waiting-reviews.js';
import { LostWorkers } from './lost-workers.js';
import { Pools } from './pools.js';
import { WorkerCard } from './worker-card.js';

function NoWorkers({ hasPools }: { hasPools: boolean }): JSX.Element {
  return (
    <Empty title="No workers are connected">
      <p>
        {hasPools
          ? 'Pools start them for the jobs that fit. To add a machine of your own:'
          : 'Jobs wait until there is one. On a machine that should run them:'}
      </p>
      <pre>{`baton worker --join ${new URL('.', location.href).href.replace(/\/$/, '')} --token TOKEN`}</pre>
      <p class="muted">
        <code>baton tokens</code> makes the token. Where BATON_REDIS_URL and BATON_STORE_URL are set,{' '}
        <code>baton worker</code> alone will do.
      </p>
    </Empty>
  );
}

function totalsOf(workers: Worker[]): string {
  const sum = (count: (worker: Worker) => number): number =>
    workers.reduce((total, worker) => total + count(worker), 0);
  const gpus = sum((worker) => worker.gpus.length);
  const slots = `${sum(({ jobs }) => jobs.length)} of ${plural(
    sum((worker) => worker.slots),
    'slot',
  )}`;
  const busyGpus =
    gpus > 0 ? ` and ${sum(({ gpu_jobs }) => Object.keys(gpu_jobs).length)} of ${plural(gpus, 'GPU')}` : '';
  return `${plural(workers.length, 'worker')} · ${slots}${busyGpus} in use`;
}

export function WorkersPage({ role }: { role: Role }): JSX.Element {
  const { value, refusal } = usePolled<WorkerList>('workers?lost=true&activity=true', 1500);
  const { lost = [], activity = [] } = value ?? {};
  const workers = value?.workers.toSorted((a, b) =>
    a.worker_id.localeCompare(b.worker_id, 'en', { numeric: true }),
  );
  const reviews =
    usePolled<{ reviews: Review[] }>(role === 'user' ? undefined : 'reviews', 1000).value?.reviews ?? [];
  const pools = usePolled<PoolList>(isWorkerRole(role) ? undefined : 'pools', 1500).value?.pools ?? [];
  useTitle(reviews.length > 0 ? `(${reviews.length}) Workers` : 'Workers');
  return (
    <>
      <div class="heading">
        <h1>Workers</h1>
        {workers && workers.length > 0 && <span class="muted">{totalsOf(workers)}</span>}
      </div>
      {refusal && <p class="note bad">{refusal}</p>}
      {reviews.length > 0 && <WaitingReviews reviews={reviews} />}
      {pools.length > 0 && <Pools pools={pools} />}
      {lost.length > 0 && <LostWorkers workers={lost} />}
      {workers?.length === 0 && <NoWorkers hasPools={pools.length > 0} />}
      <div class="workers">
        {workers?.map((worker) => (
          <WorkerCard
            key={worker.worker_id}
            worker={worker}
            activity={activity.filter(({ worker_id }) => worker_id === worker.worker_id)}
            canCommand={role !== 'user'}
          />
        ))}
      </div>
    </>
  );
}
