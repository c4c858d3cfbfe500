import type { JSX } from 'preact';
import { hasStalled } from '../../../../shared/contracts/attempt-times.js';
import type { Job } from '../../../../shared/contracts/job.js';
import { MESSAGES_KEPT_MS, messageIdOf, workerQueueName } from '../../../../shared/queues/names.js';
import { Card, Fact } from '../parts/layout.js';

/** The outcomes that a worker reports. The control plane decides on the others, with no message. */
const REPORTED = ['completed', 'failed', 'drained', 'released'];

/** Links to the job's messages that Bull Board still has. */
export function QueueMessages({ job, now }: { job: Job; now: number }): JSX.Element | null {
  const isKept = (time: string | null): boolean => time !== null && now - Date.parse(time) < MESSAGES_KEPT_MS;
  const rows = job.attempts.flatMap((attempt) => {
    const { epoch, members, started_at, ended_at, outcome } = attempt;
    const wasReported = REPORTED.includes(outcome ?? '') || hasStalled(attempt);
    const link = (queue: string, text: string): JSX.Element => (
      <a
        key={queue}
        href={`admin/queues/queue/${encodeURIComponent(queue)}/${messageIdOf(job.job_id, epoch)}`}
      >
        {text}
      </a>
    );
    const assignment =
      isKept(started_at) &&
      members.map(({ worker_id }) => link(workerQueueName(worker_id), `Assignment to ${worker_id}`));
    const result = isKept(ended_at) && wasReported && link('result', 'Result');
    if (!assignment && !result) return [];
    return (
      <Fact key={epoch} title={`Attempt ${epoch}`}>
        <span class="links">
          {assignment}
          {result}
        </span>
      </Fact>
    );
  });
  if (rows.length === 0) return null;
  return (
    <Card title="In the queues">
      <dl class="spec">{rows}</dl>
    </Card>
  );
}
