import type { CheckpointState, JobSnapshot } from '../../../shared/contracts/job-state.js';

/**
 * The checkpoint to resume from, and then the older ones to fall back on. Going back to an older one puts it first in
 * the job's list, so those that were rejected then come after one that is older than they are.
 */
export function resumeCandidates({ checkpoints }: Pick<JobSnapshot, 'checkpoints'>): CheckpointState[] {
  const candidates: CheckpointState[] = [];
  for (const checkpoint of checkpoints) {
    const isOlder = checkpoint.created_at <= (candidates.at(-1)?.created_at ?? Number.POSITIVE_INFINITY);
    if (checkpoint.resumable && isOlder) candidates.push(checkpoint);
  }
  return candidates;
}
