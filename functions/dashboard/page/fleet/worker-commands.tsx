import type { JSX } from 'preact';
import type { WorkerCommand } from '../../../../shared/contracts/states.js';
import type { JobActivity, Worker } from '../../../../shared/contracts/worker.js';
import { describeStake, partOf, unsavedOf } from '../../../../shared/contracts/worker-words.js';
import { send } from '../api/requests.js';
import { Action } from '../parts/action.js';

interface Props {
  worker: Worker;
  activity: JobActivity[];
}

/** What a hand-off would cost. */
function Stake({ activity }: Pick<Props, 'activity'>): JSX.Element | null {
  if (activity.length === 0) return null;
  return (
    <div class="note warn">
      <p>{describeStake(activity)}</p>
      <ul class="stakes">
        {activity.map((job) => (
          <li key={job.job_id}>
            <code>{job.job_id}</code>: {[partOf(job), unsavedOf(job)].filter(Boolean).join(', ')}
          </li>
        ))}
      </ul>
    </div>
  );
}

export function WorkerCommands({ worker: { worker_id, state, jobs }, activity }: Props): JSX.Element {
  const command = (name: WorkerCommand) => (): Promise<string> =>
    send('POST', `workers/${encodeURIComponent(worker_id)}/${name}`);
  const resting = state === 'paused' || state === 'cordoned';
  const isHandingOff = state === 'paused' && jobs.length > 0;
  const resumeHint = isHandingOff ? 'Keep the jobs that it has not begun to stop' : 'Take jobs again';
  return (
    <span class="buttons">
      {resting ? (
        <Action label="Resume" tone="primary" hint={resumeHint} run={command('resume')} />
      ) : (
        <Action label="Cordon" hint="Finish its jobs and take no more" run={command('cordon')} />
      )}
      {state !== 'paused' && (
        <Action
          label="Pause"
          hint="Hand its jobs off and stay"
          question={
            jobs.length > 0 ? `Pause ${worker_id}? Its jobs are asked to save, and then move.` : undefined
          }
          run={command('pause')}
        >
          <Stake activity={activity} />
          <p class="muted">
            Resume calls this off for a script that is not yet being stopped. Cordon lets the jobs finish
            here.
          </p>
        </Action>
      )}
      <Action
        label="Drain"
        tone="danger"
        hint="Hand its jobs off and exit"
        question={`Drain ${worker_id}? It hands its jobs off and exits, and cannot be started again from here.`}
        run={command('drain')}
      >
        <Stake activity={activity} />
      </Action>
    </span>
  );
}
