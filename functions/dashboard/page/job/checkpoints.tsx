import type { JSX } from 'preact';
import type { Checkpoint, Job } from '../../../../shared/contracts/job.js';
import { formatBytes, plural } from '../../../../shared/runtime/units.js';
import { send } from '../api/requests.js';
import { Action } from '../parts/action.js';
import { Ago, Card } from '../parts/layout.js';

export function canRetry({ state }: Job): boolean {
  return state === 'FAILED' || state === 'CANCELLED';
}

export function Checkpoints({ job, checkpoints }: { job: Job; checkpoints: Checkpoint[] }): JSX.Element {
  const path = `jobs/${job.job_id}`;
  return (
    <Card title="Checkpoints">
      <ul class="checkpoints">
        {checkpoints.map(({ id, created_at, files, bytes, resumable, warnings }) => (
          <li key={id}>
            <code>{id}</code>
            <span class="muted">
              <Ago time={created_at} /> · {plural(files, 'file')} · {formatBytes(bytes)}
              {!resumable && ' · left by a stopped script, not resumable'}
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
