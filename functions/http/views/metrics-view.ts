import type { JobSnapshot } from '../../../shared/contracts/job-state.js';
import type { JobMetrics } from '../../../shared/contracts/metrics.js';
import type { Deps } from '../../deps.js';
import { catchUp, type Patience } from '../../job-metrics/catch-up.js';
import { hurried } from '../../job-metrics/pace.js';
import { seriesSoFar } from '../../job-metrics/series-so-far.js';
import { readProgress } from '../../state/job-metrics/read-progress.js';

/** Undefined once the job is purged. */
export async function viewMetrics(
  deps: Deps,
  job: JobSnapshot,
  patience: Patience,
): Promise<JobMetrics | undefined> {
  for (;;) {
    await catchUp(deps, job, patience);
    const progress = await readProgress(deps.redis, job.job_id);
    if (!progress) return undefined;
    const series = await seriesSoFar(deps, job.job_id, progress);
    if (series)
      return { ...(await hurried(() => series.view())), unread_lines: progress.lines - progress.read };
  }
}
