import type { JSX } from 'preact';
import { runTime } from '../../../../shared/contracts/attempt-times.js';
import type { Job } from '../../../../shared/contracts/job.js';
import { currentWorkers, headlineOf, silenceWarningOf } from '../../../../shared/contracts/job-words.js';
import { formatDuration } from '../../../../shared/runtime/units.js';
import { serverNow } from '../api/requests.js';
import { Badge } from '../parts/badge.js';
import { Ago } from '../parts/layout.js';
import { jobLink, jobsLink } from '../parts/navigation.js';

function State({ job }: { job: Job }): JSX.Element {
  return (
    <td class="state">
      <Badge status={job.state} />
      {job.queue_position !== null && (
        <small class="remark muted" title="Its place in the queue">
          #{job.queue_position.toLocaleString('en')}
        </small>
      )}
      {silenceWarningOf(job) && <small class="remark warn toned">silent</small>}
    </td>
  );
}

function Row({ job, withOwners }: { job: Job; withOwners: boolean }): JSX.Element {
  const [remark, owner] = [headlineOf(job, serverNow()), job.submitted_by];
  const tone = silenceWarningOf(job) ? 'warn toned' : 'muted';
  const workers = currentWorkers(job);
  const ran = runTime(job, serverNow());
  return (
    <tr>
      <td class="clip">
        <a class="name" href={jobLink(job.job_id)} title={job.name ?? undefined}>
          {job.name ?? job.job_id}
        </a>
        {job.name && <code class="muted wide-only"> {job.job_id.slice(0, 6)}</code>}
      </td>
      <State job={job} />
      {withOwners && <td class="clip wide-only">{owner && <a href={jobsLink({ owner })}>{owner}</a>}</td>}
      <td class="clip wide-only">{job.group && <a href={jobsLink({ group: job.group })}>{job.group}</a>}</td>
      <td class="clip wide-only" title={workers.join(', ')}>
        {workers.length > 1 ? `${workers.length} nodes` : workers[0]}
      </td>
      <td class={`clip wide-only ${tone}`} title={remark}>
        {remark}
      </td>
      <td class="number roomy-only">{job.attempts.length || ''}</td>
      <td class="number roomy-only">{ran > 0 && formatDuration(ran)}</td>
      <td class="number muted">
        <Ago time={job.created_at} />
      </td>
    </tr>
  );
}

export function JobsTable({ jobs, withOwners }: { jobs: Job[]; withOwners: boolean }): JSX.Element {
  return (
    <div class="card">
      <table class="list jobs">
        <thead>
          <tr>
            <th class="title">Job</th>
            <th class="state">State</th>
            {withOwners && <th class="word wide-only">Owner</th>}
            <th class="word wide-only">Group</th>
            <th class="word wide-only">Worker</th>
            <th class="wide-only">Details</th>
            <th class="number brief roomy-only">Attempts</th>
            <th class="number brief roomy-only">Ran</th>
            <th class="number time">Submitted</th>
          </tr>
        </thead>
        <tbody>
          {jobs.map((job) => (
            <Row key={job.job_id} job={job} withOwners={withOwners} />
          ))}
        </tbody>
      </table>
    </div>
  );
}
