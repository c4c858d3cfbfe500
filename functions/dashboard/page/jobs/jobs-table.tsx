import type { JSX } from 'preact';
import type { Session } from '../../../../shared/contracts/access.js';
import { runTime } from '../../../../shared/contracts/attempt-times.js';
import type { Job } from '../../../../shared/contracts/job.js';
import { currentWorkers, headlineOf, silenceWarningOf } from '../../../../shared/contracts/job-words.js';
import { valuesIn } from '../../../../shared/contracts/run-columns.js';
import { formatDuration } from '../../../../shared/runtime/units.js';
import { formatNumber } from '../../../../shared/runtime/values.js';
import { serverNow } from '../api/requests.js';
import { byImportance } from '../charts/main-metrics.js';
import { Badge } from '../parts/badge.js';
import { Ago } from '../parts/layout.js';
import { groupLinkOf, jobLink, jobsLink } from '../parts/navigation.js';
import { sharedWords } from '../parts/shared-words.js';

const MAIN_METRICS = 2;
const RESULT_VALUES = 8;
const LONGEST_VALUE = 200;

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

function MainMetrics({ job }: { job: Job }): JSX.Element {
  const metrics = byImportance(Object.entries(job.metrics), ([name]) => name).slice(0, MAIN_METRICS);
  return (
    <td class="metrics">
      {metrics.map(([name, value]) => (
        <div key={name}>
          <span class="clip muted" title={name}>
            {name}
          </span>{' '}
          {formatNumber(value ?? Number.NaN)}
        </div>
      ))}
    </td>
  );
}

/** The words that its group's other jobs on this page have too are faint, so that the rest stands out. */
function Name({ job, jobs }: { job: Job; jobs: Job[] }): JSX.Element {
  const wordsOf = ({ name, job_id }: Job): string[] => (name ?? job_id).split(' ');
  const siblings = job.group === null ? [] : jobs.filter(({ group }) => group === job.group);
  const shared = sharedWords(siblings.map(wordsOf));
  return (
    <a class="name" href={jobLink(job.job_id)}>
      {wordsOf(job).flatMap((word, index) => [
        index > 0 && ' ',
        shared.includes(word) ? (
          <span key={index} class="shared">
            {word}
          </span>
        ) : (
          word
        ),
      ])}
    </a>
  );
}

/** As JSON, the first unrounded number of a result would fill the cell. */
function resultWords({ state, result }: Job): string | undefined {
  if (state !== 'COMPLETED' || typeof result !== 'object' || Array.isArray(result)) return undefined;
  const words: string[] = [];
  for (const [name, value] of valuesIn(result, 'result')) {
    const text = typeof value === 'number' ? formatNumber(value) : String(value);
    if (words.push(`${name}=${text}`.slice(0, LONGEST_VALUE)) === RESULT_VALUES) break;
  }
  return words.join(' ') || undefined;
}

interface RowProps {
  job: Job;
  jobs: Job[];
  session: Session;
  withOwners: boolean;
  withMetrics: boolean;
}

function Row({ job, jobs, session, withOwners, withMetrics }: RowProps): JSX.Element {
  const [remark, owner] = [headlineOf(job, serverNow()), job.submitted_by];
  const tone = silenceWarningOf(job) ? 'warn toned' : 'muted';
  const workers = currentWorkers(job);
  const ran = runTime(job, serverNow());
  return (
    <tr>
      <td class="title">
        <Name job={job} jobs={jobs} />
        <small class="origin">
          {job.name && <code class="muted">{job.job_id.slice(0, 6)}</code>}
          {job.group && (
            <a href={groupLinkOf(job, session)} title="Compare the runs of this group">
              {job.group}
            </a>
          )}
        </small>
      </td>
      <State job={job} />
      {withMetrics && <MainMetrics job={job} />}
      {withOwners && <td class="clip wide-only">{owner && <a href={jobsLink({ owner })}>{owner}</a>}</td>}
      <td class="clip roomy-only" title={workers.join(', ')}>
        {workers.length > 1 ? `${workers.length} nodes` : workers[0]}
      </td>
      <td class={`wide-only ${tone}`} title={remark}>
        <span class="details">{resultWords(job) ?? remark}</span>
      </td>
      <td class="number roomy-only">{job.attempts.length || ''}</td>
      <td class="number roomy-only">{ran > 0 && formatDuration(ran)}</td>
      <td class="number muted">
        <Ago time={job.created_at} />
      </td>
    </tr>
  );
}

export function JobsTable({ jobs, session }: { jobs: Job[]; session: Session }): JSX.Element {
  const withOwners = session.role === 'admin' && jobs.some((job) => job.submitted_by);
  const withMetrics = jobs.some(({ metrics }) => Object.keys(metrics).length > 0);
  return (
    <div class="card">
      <table class="list jobs">
        <thead>
          <tr>
            <th class="title">Job</th>
            <th class="state">State</th>
            {withMetrics && <th class="metrics">Metrics</th>}
            {withOwners && <th class="word wide-only">Owner</th>}
            <th class="word roomy-only">Worker</th>
            <th class="wide-only">Details</th>
            <th class="number brief roomy-only">Attempts</th>
            <th class="number brief roomy-only">Ran</th>
            <th class="number time">Submitted</th>
          </tr>
        </thead>
        <tbody>
          {jobs.map((job) => (
            <Row
              key={job.job_id}
              job={job}
              jobs={jobs}
              session={session}
              withOwners={withOwners}
              withMetrics={withMetrics}
            />
          ))}
        </tbody>
      </table>
    </div>
  );
}
