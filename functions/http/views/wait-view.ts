import type { Job } from '../../../shared/contracts/job.js';
import { plural } from '../../../shared/runtime/units.js';
import type { Deps } from '../../deps.js';
import { explainPools } from '../../pools/status.js';
import { jobsAhead, placesAround } from '../../scheduling/queue-position.js';
import { explainLimit } from '../../scheduling/sharing-reason.js';
import { countGuaranteed, guaranteedTurns, ownerOf } from '../../scheduling/turns.js';
import { explainWait, type Standing } from '../../scheduling/waiting-reason.js';
import { countAhead } from '../../state/fleet/count-ahead.js';
import { readFurther, readQueues } from '../../state/fleet/read-queues.js';
import { readUnreachable, type UnreachablePair } from '../../state/fleet/read-unreachable.js';
import { type LiveWorker, readWorkers } from '../../state/fleet/read-workers.js';
import type { LiveJob } from '../../state/jobs/read-jobs.js';
import type { PoolsState } from '../../state/pools/pools-state.js';
import { readPools } from '../../state/pools/read-pools.js';
import { NO_SHARE, readShares } from '../../state/users/read-shares.js';
import { unreviewedBy } from './review-view.js';

export type Wait = Pick<Job, 'waiting_reason' | 'queue_position'>;

function isReady(job: LiveJob): boolean {
  return job.state === 'QUEUED' && !job.awaiting_dataset && !job.blocked;
}

function reasonIfNotReady(job: LiveJob): string | null {
  if (job.state === 'PENDING_REVIEW') return `waiting for approval on ${job.attempts.at(-1)?.worker_id}`;
  if (job.state !== 'QUEUED') return null;
  if (job.awaiting_dataset) return `waiting for its dataset to be uploaded to /jobs/${job.job_id}/upload`;
  const others = job.waits_for_count > 1 ? ` and ${plural(job.waits_for_count - 1, 'other job')}` : '';
  return `waiting for its dependency ${job.waits_for}${others} to ${job.depends_on_mode === 'ended' ? 'end' : 'complete'}`;
}

function reasonIfReady(
  job: LiveJob,
  workers: LiveWorker[],
  standing: Standing,
  unreachable: UnreachablePair[],
  pools: PoolsState,
): string {
  const { retry_at = 0, worker_id, reason } = job.attempts.at(-1) ?? {};
  if (retry_at > job.read_at) return `waiting to be tried again, since ${worker_id} ${reason}`;
  const ofWorkers = explainWait(
    { ...job, rejected_by: job.rejected_by?.split(',') ?? [], unreviewed_by: unreviewedBy(job) },
    workers,
    standing,
    unreachable,
  );
  if (pools.pools.length === 0) return ofWorkers;
  const { lack, words } = explainPools(job.needs, pools);
  if (lack) return `${ofWorkers}; ${lack}`;
  // No pool starts a machine for a job at its owner's limit, so the limit is the reason, whatever the workers lack.
  const limit = explainLimit(job.needs, standing.share);
  if (limit) return limit;
  if (workers.length > 0) return [ofWorkers, ...words].join('; ');
  return `waiting for a machine${words.length > 0 ? `: ${words.join('; ')}` : ' from a pool'}`;
}

async function readStandings(
  { redis, settings }: Deps,
  ready: LiveJob[],
): Promise<(job: LiveJob) => Standing & Pick<Job, 'queue_position'>> {
  const [{ shares, preemptions }, heads] = await Promise.all([readShares(redis), readQueues(redis, 1)]);
  const sharing = { shares, isFair: settings.fairShare };
  const [queues, jobsBefore] = await Promise.all([
    readFurther(redis, heads, (queue) => countGuaranteed(queue, sharing)),
    countAhead(
      redis,
      heads.map(({ name }) => name),
      ready.flatMap((job) => Object.values(placesAround(job))),
    ),
  ]);
  const guaranteed = guaranteedTurns(queues, sharing);
  return (job) => {
    const ahead = jobsAhead(job, queues, guaranteed, jobsBefore, sharing);
    return {
      ahead,
      // Early in a rebuild the queues cannot be read.
      queue_position: queues.length > 0 ? [...ahead.values()].reduce((sum, count) => sum + count, 1) : null,
      share: shares.get(ownerOf(job)) ?? NO_SHARE,
      preemptions: preemptions.filter(({ for_job }) => for_job === job.job_id),
    };
  };
}

function waitIfNotReady(job: LiveJob): Wait {
  return { waiting_reason: reasonIfNotReady(job), queue_position: null };
}

/** Why each of these jobs waits, and its place. The workers and the queues are read once for all of them. */
export async function viewWaits(deps: Deps, jobs: LiveJob[]): Promise<(job: LiveJob) => Wait> {
  const ready = jobs.filter(isReady);
  if (ready.length === 0) return waitIfNotReady;
  const [workers, standingOf, unreachable, { state, tended }] = await Promise.all([
    readWorkers(deps.redis, 'live'),
    readStandings(deps, ready),
    ready.some(({ needs }) => needs.nodes) ? readUnreachable(deps.redis) : [],
    readPools(deps.redis),
  ]);
  const pools = { ...state, pools: state.pools.filter(({ name }) => tended.includes(name)) };
  return (job) => {
    if (!isReady(job)) return waitIfNotReady(job);
    const standing = standingOf(job);
    return {
      waiting_reason: reasonIfReady(job, workers, standing, unreachable, pools),
      queue_position: standing.queue_position,
    };
  };
}
