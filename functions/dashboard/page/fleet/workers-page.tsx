import type { JSX } from 'preact';
import type { Session } from '../../../../shared/contracts/access.js';
import type { PoolList } from '../../../../shared/contracts/pool.js';
import type { Review } from '../../../../shared/contracts/review.js';
import { isWorkerRole } from '../../../../shared/contracts/states.js';
import type { Worker, WorkerList } from '../../../../shared/contracts/worker.js';
import { plural } from '../../../../shared/runtime/units.js';
import { usePolled } from '../api/polling.js';
import { apiAddress } from '../parts/api-address.js';
import { Empty } from '../parts/layout.js';
import { useTitle } from '../parts/navigation.js';
import { WaitingReviews } from '../review/waiting-reviews.js';
import { LostWorkers } from './lost-workers.js';
import { Pools } from './pools.js';
import { WorkerCard } from './worker-card.js';

function NoWorkers({ hasPools, session }: { hasPools: boolean; session: Session }): JSX.Element {
  return (
    <Empty title="No workers are connected">
      <p>
        {hasPools
          ? 'Pools start them for the jobs that fit. To add a machine of your own:'
          : 'Jobs wait until there is one. On a machine that should run them:'}
      </p>
      <pre>{`baton worker --join ${apiAddress()}`}</pre>
      {session.authentication && (
        <p>
          It takes a worker's token from the variable <code>BATON_TOKEN</code>.{' '}
          {session.role === 'admin'
            ? "With an admin's token there, this makes one, and prints a line that installs Baton too:"
            : 'An admin makes one.'}
        </p>
      )}
      {session.authentication && session.role === 'admin' && (
        <pre>{`baton tokens create my-worker --role worker --url ${apiAddress()}`}</pre>
      )}
      <p class="muted">
        Where BATON_REDIS_URL and BATON_STORE_URL are set, <code>baton worker</code> alone will do.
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

export function WorkersPage({ session }: { session: Session }): JSX.Element {
  const { role } = session;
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
      {workers?.length === 0 && <NoWorkers hasPools={pools.length > 0} session={session} />}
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
