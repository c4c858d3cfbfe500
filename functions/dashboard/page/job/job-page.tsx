import type { JSX } from 'preact';
import type { Session } from '../../../../shared/contracts/access.js';
import { runTime, timeLost } from '../../../../shared/contracts/attempt-times.js';
import type { Job, ListedCheckpoint } from '../../../../shared/contracts/job.js';
import {
  currentWorkers,
  lookInsideHint,
  nodesAskedFor,
  silenceWarningOf,
} from '../../../../shared/contracts/job-words.js';
import type { Review } from '../../../../shared/contracts/review.js';
import { hasEnded } from '../../../../shared/contracts/states.js';
import { formatDuration } from '../../../../shared/runtime/units.js';
import { usePolled } from '../api/polling.js';
import { send, serverNow } from '../api/requests.js';
import { Curves } from '../curves/curves.js';
import { Files } from '../files/files.js';
import { LogView } from '../log/log-view.js';
import { Action } from '../parts/action.js';
import { Badge } from '../parts/badge.js';
import { backTo } from '../parts/kept-place.js';
import { Ago, Card, Empty, Fact } from '../parts/layout.js';
import { groupLinkOf, jobLink, useTitle } from '../parts/navigation.js';
import { Request } from '../review/request.js';
import { ReviewCard } from '../review/review-card.js';
import { Checkpoints, canRetry, LeftoverNote } from './checkpoints.js';
import { Members } from './members.js';
import { QueueMessages } from './queue-messages.js';
import { Timeline } from './timeline.js';

function Heading({ job }: { job: Job }): JSX.Element {
  const path = `jobs/${job.job_id}`;
  return (
    <div class="heading">
      <h1>{job.name ?? job.job_id}</h1>
      <Badge status={job.state} />
      {silenceWarningOf(job) && <Badge status="silent" />}
      {job.name && <code class="muted">{job.job_id}</code>}
      <span class="buttons">
        {job.checkpoint && (
          <a class="button" href={`${path}/artifact`} download>
            Download output
          </a>
        )}
        {job.strays && (
          <a
            class="button"
            href={`${path}/artifact?strays=true`}
            title="Models saved outside the output folder"
            download
          >
            Download strays
          </a>
        )}
        {canRetry(job) && <Action label="Retry" tone="primary" run={() => send('POST', `${path}/retry`)} />}
        {job.state === 'QUEUED' && job.unreviewed_by.length > 0 && (
          <Action
            label="Ask again"
            tone="primary"
            hint={`Offer it to ${job.unreviewed_by.join(', ')} for another review`}
            run={() => send('POST', `${path}/retry`)}
          />
        )}
        {!hasEnded(job.state) && (
          <Action
            label="Cancel job"
            tone="danger"
            question="Cancel this job? Its checkpoints are kept, and Retry carries on from the last whole one."
            run={() => send('DELETE', path)}
          />
        )}
      </span>
    </div>
  );
}

function Notes({ job }: { job: Job }): JSX.Element {
  const warnings = [
    job.checkpoint_problem ? `No checkpoint: ${job.checkpoint_problem}` : [],
    job.warnings,
  ].flat();
  return (
    <>
      {job.waiting_reason && <p class="note sentence">{job.waiting_reason}</p>}
      {job.error && (
        <div class="note bad">
          <strong>{job.error_code}</strong>
          <pre>{job.error}</pre>
        </div>
      )}
      {warnings.map((warning) => (
        <p key={warning} class="note warn sentence">
          {warning} {warning === silenceWarningOf(job) && lookInsideHint(job)}
        </p>
      ))}
    </>
  );
}

function Summary({ job, now, session }: { job: Job; now: number; session: Session }): JSX.Element {
  const { unsaved, recovery } = timeLost(job, now);
  const workers = currentWorkers(job);
  const started = job.attempts.some(({ script_started_at }) => script_started_at);
  return (
    <dl class="card summary">
      <Fact title="Submitted">
        <Ago time={job.created_at} />
        {job.submitted_by && <small> by {job.submitted_by}</small>}
      </Fact>
      <Fact title="Group">{job.group && <a href={backTo(groupLinkOf(job, session))}>{job.group}</a>}</Fact>
      <Fact title="Priority">{job.priority}</Fact>
      <Fact title="Place in the queue">{job.queue_position?.toLocaleString('en')}</Fact>
      <Fact title="Nodes">{nodesAskedFor(job)}</Fact>
      <Fact title={workers.length > 1 ? 'Workers' : 'Worker'}>
        {workers.length > 0 && <Members workers={workers} />}
      </Fact>
      <Fact title="Ran for">{started && formatDuration(runTime(job, now))}</Fact>
      <Fact title="Last output">{job.last_output_at && <Ago time={job.last_output_at} />}</Fact>
      <Fact title="Last checkpoint">
        {job.checkpoint ? <Ago time={job.checkpoint.created_at} /> : started && 'none'}
      </Fact>
      <Fact title="Lost to failures">
        {unsaved + recovery > 0 ? (
          <>
            {formatDuration(unsaved + recovery)}{' '}
            <small>
              {recovery > 0 && `(${formatDuration(unsaved)} unsaved, ${formatDuration(recovery)} to recover)`}
            </small>
          </>
        ) : (
          started && 'nothing'
        )}
      </Fact>
      <Fact title="Depends on">
        {job.depends_on.length > 0 && (
          <span class="links">
            {job.depends_on.map((id) => (
              <a key={id} href={jobLink(id)}>
                {id}
              </a>
            ))}
          </span>
        )}
      </Fact>
    </dl>
  );
}

export function JobPage({ id, session }: { id: string; session: Session }): JSX.Element | null {
  const { role } = session;
  const { value: job, refusal } = usePolled<Job>(`jobs/${id}`, 1000);
  const listed = usePolled<{ checkpoints: ListedCheckpoint[] }>(
    job?.checkpoint ? `jobs/${id}/checkpoints` : undefined,
    2000,
  );
  const mayReview = job?.state === 'PENDING_REVIEW' && role === 'admin';
  const review = usePolled<Review>(mayReview ? `jobs/${id}/review` : undefined, 1000).value;
  useTitle(job?.name ?? id);
  if (refusal) {
    return (
      <Empty title="This job cannot be shown">
        <p>{refusal}</p>
        <a href="#/jobs">Show all jobs</a>
      </Empty>
    );
  }
  if (!job) return null;
  const [now, checkpoints] = [serverNow(), listed.value?.checkpoints ?? []];
  return (
    <>
      <Heading job={job} />
      <Notes job={job} />
      <LeftoverNote job={job} checkpoints={checkpoints} />
      {review && <ReviewCard review={review} />}
      <Summary job={job} now={now} session={session} />
      {job.attempts.length > 0 && <Timeline job={job} checkpoints={checkpoints} now={now} />}
      {job.log_lines > 0 && <Curves job={job} />}
      {job.log_lines > 0 && <LogView job={job} />}
      {job.result !== null && job.result !== undefined && (
        <Card title="Result">
          <pre class="padded result">{JSON.stringify(job.result, null, 2)}</pre>
        </Card>
      )}
      {job.checkpoint && <Files job={job} checkpoints={checkpoints} />}
      {checkpoints.length > 0 && <Checkpoints job={job} checkpoints={checkpoints} />}
      {!mayReview && <Request id={id} />}
      {role === 'admin' && <QueueMessages job={job} now={now} />}
    </>
  );
}
