import type { JobSnapshot } from '../../../shared/contracts/job-state.js';

/** How long the script ran in each attempt that has ended. A worker of the first release does not say when it stopped. */
export function earlierRunsMs({ attempts }: Pick<JobSnapshot, 'attempts'>): number[] {
  return attempts.map(({ script_started_at: from, script_ended_at, last_seen_at, ended_at }) => {
    const until = script_ended_at ?? last_seen_at ?? ended_at;
    return from && until ? Math.max(0, until - from) : 0;
  });
}
