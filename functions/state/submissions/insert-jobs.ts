import type { JobSnapshot } from '../../../shared/contracts/job-state.js';
import type { JobState } from '../../../shared/contracts/states.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { type Reply, scriptBeside } from '../script.js';
import { encodeSnapshot, type RawSnapshot } from '../snapshot.js';
import type { Repeated } from './allocate-request-id.js';

type Inserted = Reply<'done', { state?: JobState; wants_dispatch: boolean }> | Repeated;

const run = scriptBeside<{ jobs: { snapshot: RawSnapshot; secrets?: string }[] }, Inserted>(import.meta.url);

export function insertJobs(
  redis: Redis,
  jobs: { snapshot: JobSnapshot; secrets?: Record<string, string> }[],
): Promise<Inserted> {
  return run(redis, {
    jobs: jobs.map(({ snapshot, secrets }) => ({
      snapshot: encodeSnapshot(snapshot),
      secrets: snapshot.needs_secrets ? JSON.stringify(secrets) : undefined,
    })),
  });
}
