import type { JobSnapshot } from '../../shared/contracts/job-state.js';

/** The checkpoint to resume from, and then the older ones to fall back on. */
export function resumeCandidates({ checkpoints }: JobSnapshot): string[] {
  const resumable = checkpoints.filter((checkpoint) => checkpoint.resumable);
  // A retry from a chosen checkpoint puts that one first, and the newer ones are not wanted.
  const newest = resumable[0]?.created_at ?? 0;
  return resumable
    .filter((checkpoint) => checkpoint.created_at <= newest)
    .sort((a, b) => b.created_at - a.created_at)
    .map((checkpoint) => checkpoint.id);
}
