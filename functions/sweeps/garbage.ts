import { parseCheckpointId } from '../../shared/contracts/ids.js';
import type { JobSnapshot } from '../../shared/contracts/job-state.js';
import type { Segment } from '../state/logs/segments.js';

/** Whether an attempt is known to be over for good. A fence that the job does not list proves nothing. */
function isOver(job: JobSnapshot, fence: string): boolean {
  const mayStillWrite = job.fence === fence && job.hold !== undefined;
  return !mayStillWrite && job.attempts.some((attempt) => attempt.fence === fence);
}

/** Whether this checkpoint has had its chance: it was committed already, or never will be. */
function isDecided(job: JobSnapshot, checkpointId: string): boolean {
  const id = parseCheckpointId(checkpointId);
  const attempt = job.attempts.find(({ fence }) => fence === id?.fence);
  return Boolean(id && attempt && (isOver(job, id.fence) || id.number <= (attempt.checkpoint_number ?? 0)));
}

/**
 * Whether the job's state shows that nothing will ever read this object under `jobs/<id>/`. `needed` holds
 * the objects of its kept and pinned checkpoints, or is undefined if one of their manifests cannot be read.
 */
export function isGarbage(job: JobSnapshot, key: string, needed: Set<string> | undefined): boolean {
  const [, , kind, name = ''] = key.split('/');
  switch (kind) {
    case 'checkpoints':
      return needed !== undefined && !needed.has(key) && isDecided(job, name);
    case 'uploads':
      return job.dataset !== undefined && key !== job.dataset.key;
    case 'results':
      return key !== job.result_key && isOver(job, name.replace(/\.json$/, ''));
    case 'parts':
      return isDecided(job, name) || isOver(job, name);
    default:
      return false;
  }
}

/** The same for a job that has been purged, of which only its heirs need anything. */
export function isGarbageOfPurged(key: string, needed: Set<string> | undefined): boolean {
  const [, , kind] = key.split('/');
  return kind === 'checkpoints' ? needed?.has(key) === false : kind !== 'heirs';
}

/** The middle of a log that has outgrown its limit. Half of the limit is kept at each end. */
export function segmentsToDrop(segments: Segment[], limitBytes: number): Segment[] {
  const total = segments.reduce((sum, segment) => sum + segment.size, 0);
  if (total <= limitBytes) return [];
  let before = 0;
  return segments.filter((segment) => {
    const [start, end] = [before, before + segment.size];
    before = end;
    return start >= limitBytes / 2 && total - end >= limitBytes / 2;
  });
}
