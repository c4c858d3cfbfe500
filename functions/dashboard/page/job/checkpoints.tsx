import type { JSX } from 'preact';
import type { Job, ListedCheckpoint } from '../../../../shared/contracts/job.js';
import { describeLeftover, leftBy, leftoverOf } from '../../../../shared/contracts/leftovers.js';
import { formatBytes, plural } from '../../../../shared/runtime/units.js';
import { send } from '../api/requests.js';
import { Action } from '../parts/action.js';
import { Ago, Card } from '../parts/layout.js';

interface Props {
  job: Job;
  checkpoints: ListedCheckpoint[];
}

export function canRetry({ state }: Job): boolean {
  return state === 'FAILED' || state === 'CANCELLED';
}

/** Says so if "Download output" gives what a stopped script left, and offers the last whole checkpoint. */
export function LeftoverNote({ job, checkpoints }: Props): JSX.Element | null {
  // The list is polled apart from the job, and may not have caught up with it.
  const latest = checkpoints.find(({ id }) => id === job.checkpoint?.id);
  const leftover = leftoverOf(
    job,
    latest,
    checkpoints.find(({ current }) => current),
  );
  if (!leftover) return null;
  return (
    <p class="note warn">
      {describeLeftover(leftover, 'The output')}{' '}
      {leftover.lastWhole && (
        <a href={`jobs/${job.job_id}/artifact?checkpoint=${leftover.lastWhole}`} download>
          Download that one
        </a>
      )}
    </p>
  );
}

export function Checkpoints({ job, checkpoints }: Props): JSX.Element {
  const path = `jobs/${job.job_id}`;
  return (
    <Card title="Checkpoints">
      <ul class="checkpoints">
        {checkpoints.map(({ id, epoch, created_at, files, bytes, resumable, refresh, current, warnings }) => (
          <li key={id}>
            <code>{id}</code>
            {current && job.state !== 'COMPLETED' && (
              <span class="badge active" title="The next attempt would resume from this one">
                Current
              </span>
            )}
            <span class="muted">
              <Ago time={created_at} /> · {plural(files, 'file')} · {formatBytes(bytes)}
              {!resumable &&
                ` · ${refresh ? 'newer logs' : `left by a ${leftBy(job, { epoch })}`}, not resumable`}
            </span>
            <span class="buttons">
              {canRetry(job) && resumable && (
                <Action label="Retry from here" run={() => send('POST', `${path}/retry?checkpoint=${id}`)} />
              )}
              {['tar.gz', 'zip'].map((format) => (
                <a key={format} href={`${path}/artifact?checkpoint=${id}&format=${format}`} download>
                  {format}
                </a>
              ))}
            </span>
            {warnings.map((warning) => (
              <p key={warning} class="note warn">
                {warning}
              </p>
            ))}
          </li>
        ))}
      </ul>
    </Card>
  );
}
