import { submittedAt } from '../../shared/contracts/job-state.js';
import { followUp } from '../changes/follow-up.js';
import { forEachInGroup } from '../changes/group-members.js';
import { cancelAndRecord, purgeAndRecord } from '../changes/job-changes.js';
import type { Deps } from '../deps.js';
import { advanceRelease } from '../state/groups/advance-release.js';
import { type ReleasedGroup, takeReleasedGroup } from '../state/groups/take-released-group.js';
import type { LiveJob } from '../state/jobs/read-jobs.js';

/** Jobs submitted under the same name afterwards are not the departed driver's. */
function forEachOrphan(
  deps: Deps,
  lease: ReleasedGroup,
  visit: (job: LiveJob) => Promise<void>,
): Promise<void> {
  return forEachInGroup(deps, lease.name, lease.owner ?? null, async (job) => {
    if (submittedAt(job) <= lease.released_at + job.request_jobs / 1000) await visit(job);
  });
}

/** Cancels the queued jobs of drivers that have gone, and later frees their results if they asked for that. */
export async function releaseGroups(deps: Deps): Promise<Record<string, number>> {
  const counts = { cancelled: 0, purged: 0 };
  for (;;) {
    const { lease } = await takeReleasedGroup(deps.redis, {});
    if (!lease) return counts;
    let kept = 0;
    await forEachOrphan(deps, lease, async (job) => {
      if (lease.queue_cancelled) {
        if ((await purgeAndRecord(deps, job, true)).status === 'done') counts.purged++;
        else kept++;
      } else if (job.state === 'QUEUED' && (await cancelAndRecord(deps, job, true)).status === 'done') {
        counts.cancelled++;
      }
    });
    await advanceRelease(deps.redis, {
      ...lease,
      results_freed: Boolean(lease.queue_cancelled) && kept === 0,
    });
    await (lease.queue_cancelled ? deps.events.sweep('clean-up') : followUp(deps));
  }
}
