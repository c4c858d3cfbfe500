import type { JSX } from 'preact';
import { runTime } from '../../../../shared/contracts/attempt-times.js';
import type { Job } from '../../../../shared/contracts/job.js';
import { formatDuration } from '../../../../shared/runtime/units.js';
import { serverNow } from '../api/requests.js';
import { Badge } from '../parts/badge.js';
import { Ago } from '../parts/layout.js';
import { jobLink, jobsLink } from '../parts/navigation.js';

/** The one thing most worth knowing about a job. */
function remarkOn(job: Job): string {
  if (job.result !== null && job.result !== undefined) return JSON.stringify(job.result);
  // A traceback says what went wrong in its last line.
  const cause = job.error?.trim().split('\n').at(-1);
  const remark = job.waiting_reason ?? cause ?? job.checkpoint_problem ?? job.warnings[0];
  if (remark) return remark;
  if (job.state === 'RUNNING' && job.checkpoint_age_seconds !== null)
    return `checkpoint ${formatDuration(Math.round(job.checkpoint_age_seconds) * 1000)} ago`;
  return '';
}

function Row({ job }: { job: Job }): JSX.Element {
  const remark = remarkOn(job).slice(0, 500);
  const ran = runTime(job, serverNow());
  return (
    <tr>
      <td class="clip">
        <a class="name" href={jobLink(job.job_id)} title={job.name ?? undefined}>
          {job.name ?? job.job_id}
        </a>
        {job.name && <code class="muted wide-only"> {job.job_id.slice(0, 6)}</code>}
      </td>
      <td>
        <Badge status={job.state} />
      </td>
      <td class="clip wide-only">{job.group && <a href={jobsLink({ group: job.group })}>{job.group}</a>}</td>
      <td class="clip wide-only">{job.worker_id}</td>
      <td class="clip wide-only muted" title={remark}>
        {remark}
      </td>
      <td class="number wide-only">{job.attempts.length || ''}</td>
      <td class="number wide-only">{ran > 0 && formatDuration(ran)}</td>
      <td class="number muted">
        <Ago time={job.created_at} />
      </td>
    </tr>
  );
}

export function JobsTable({ jobs }: { jobs: Job[] }): JSX.Element {
  return (
    <div class="card">
      <table class="jobs">
        <thead>
          <tr>
            <th>Job</th>
            <th>State</th>
            <th class="wide-only">Group</th>
            <th class="wide-only">Worker</th>
            <th class="wide-only">Details</th>
            <th class="number wide-only">Attempts</th>
            <th class="number wide-only">Ran</th>
            <th class="number">Submitted</th>
          </tr>
        </thead>
        <tbody>
          {jobs.map((job) => (
            <Row key={job.job_id} job={job} />
          ))}
        </tbody>
      </table>
    </div>
  );
}
