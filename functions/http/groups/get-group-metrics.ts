import pLimit from 'p-limit';
import { GroupMetrics, type JobMetrics } from '../../../shared/contracts/metrics.js';
import { PromiseCache } from '../../../shared/runtime/promise-cache.js';
import { latestOf } from '../../job-metrics/catch-up.js';
import { thinned } from '../../metrics/thinning.js';
import { route } from '../../route.js';
import { textParameter, wholeParameter } from '../requests/query.js';
import { viewMetrics } from '../views/metrics-view.js';
import { findGroupJobs, groupIdOf, groupPath, ownerQuery } from './find-group.js';

type Curve = GroupMetrics['runs'][number];

const JOBS_AT_ONCE = 8;
const WITHOUT_READING = { endsAt: 0 };

// A page asks every few seconds, and a curve changes only when more of its log has been read.
const curves = new PromiseCache<Curve | undefined>(2000, 600_000);

function curveIn(
  job_id: string,
  view: JobMetrics | undefined,
  name: string,
  most: number,
): Curve | undefined {
  const [points, details] =
    view && Object.hasOwn(view.metrics, name) ? [view.metrics[name], view.details[name]] : [];
  return points && details && { job_id, axis: details.axis, points: thinned(points, most) };
}

export const getGroupMetrics = route({
  method: 'get',
  path: '/groups/{name}/metrics',
  summary: "One metric's series in each of a group's jobs",
  roles: ['user'],
  parameters: groupPath,
  query: ownerQuery.extend({
    name: textParameter.describe("The metric's name"),
    points: wholeParameter(10, 500).describe('The most points in one series').default(200),
  }),
  responses: { 200: GroupMetrics },
  async handle(input, deps) {
    const { owner, name, points } = input.query;
    const { jobs } = await findGroupJobs(deps, groupIdOf(input, owner), input.caller);
    const latest = await latestOf(deps, jobs);
    const found = await pLimit(JOBS_AT_ONCE).map(jobs, (job) => {
      const { read, metrics = {} } = latest.get(job.job_id) ?? {};
      if (!Object.hasOwn(metrics, name) || input.signal.aborted) return undefined;
      return curves.get(JSON.stringify([job.job_id, read, name, points]), async () =>
        curveIn(job.job_id, await viewMetrics(deps, job, WITHOUT_READING), name, points),
      );
    });
    return { status: 200, json: { name, runs: found.filter((curve) => curve !== undefined) } };
  },
});
