import type { JSX } from 'preact';
import type { Attempt, Checkpoint, Job } from '../../../../shared/contracts/job.js';
import { hasEnded } from '../../../../shared/contracts/states.js';
import { formatDuration } from '../../../../shared/runtime/units.js';
import { Badge } from '../parts/badge.js';
import { Card } from '../parts/layout.js';
import { hasFailed, phasesOf } from './attempt-times.js';

interface Props {
  job: Job;
  checkpoints: Checkpoint[];
  now: number;
}

/** From a time to its place on the axis, in percent. */
type Scale = (time: number) => number;

const KEY = {
  setup: 'Set-up',
  work: 'Running',
  unsaved: 'Unsaved work',
  saved: 'Checkpoint',
  failure: 'Failure',
};

function clock(time: number, withDay: boolean): string {
  const format: Intl.DateTimeFormatOptions = withDay
    ? { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit' }
    : { timeStyle: 'medium' };
  return new Date(time).toLocaleString([], { ...format, hourCycle: 'h23' });
}

function Bar({
  attempt,
  checkpoints,
  now,
  at,
}: Omit<Props, 'job'> & { attempt: Attempt; at: Scale }): JSX.Element {
  const { start, scriptStart, unsavedFrom, end } = phasesOf(attempt, now);
  const span = (kind: keyof typeof KEY, from: number, to: number): JSX.Element | false =>
    to > from && (
      <i
        class={kind}
        style={{ left: `${at(from)}%`, width: `${at(to) - at(from)}%` }}
        title={`Attempt ${attempt.epoch}. ${KEY[kind]}: ${formatDuration(to - from)}`}
      />
    );
  const kept = checkpoints.filter(({ epoch, resumable }) => resumable && epoch === attempt.epoch);
  // An attempt's last checkpoint is known even when it is no longer kept.
  const saves =
    kept.length > 0 ? kept.map(({ created_at }) => created_at) : [attempt.last_checkpoint_at ?? []].flat();
  return (
    <>
      {span('setup', start, scriptStart)}
      {span('work', scriptStart, unsavedFrom)}
      {span('unsaved', unsavedFrom, end)}
      {saves.map(Date.parse).map((time) => (
        <i
          key={time}
          class="saved"
          style={{ left: `${at(time)}%` }}
          title={`Checkpoint at ${clock(time, false)}`}
        />
      ))}
      {hasFailed(attempt) && (
        <i class="failure" style={{ left: `${at(end)}%` }} title={attempt.reason ?? undefined} />
      )}
    </>
  );
}

function AttemptRow({ attempt, now }: { attempt: Attempt; now: number }): JSX.Element {
  const { start, end } = phasesOf(attempt, now);
  const remarks = [
    attempt.resumed_from && `resumed from checkpoint ${attempt.resumed_from}`,
    attempt.reason?.replace(/:$/, ''),
    attempt.fenced_writes > 0 && `late writes refused: ${attempt.fenced_writes}`,
  ];
  return (
    <li>
      <span>
        Attempt {attempt.epoch} on <strong>{attempt.worker_id}</strong>
      </span>
      {attempt.outcome ? <Badge status={attempt.outcome} /> : <span class="badge active">In progress</span>}
      <span class="number">{formatDuration(end - start)}</span>
      <span class="muted">{remarks.filter(Boolean).join(' · ')}</span>
    </li>
  );
}

export function Timeline({ job, checkpoints, now }: Props): JSX.Element {
  const phases = job.attempts.map((attempt) => phasesOf(attempt, now));
  const from = phases[0]?.start ?? now;
  const to = Math.max(from + 1, phases.at(-1)?.end ?? now, hasEnded(job.state) ? 0 : now);
  const at: Scale = (time) => Math.min(100, (100 * (time - from)) / (to - from));
  const key = (
    <ul class="key">
      {Object.entries(KEY).map(([kind, label]) => (
        <li key={kind}>
          <i class={kind} /> {label}
        </li>
      ))}
    </ul>
  );
  return (
    <Card title="Timeline" tools={key}>
      <div
        class="timeline"
        role="img"
        aria-label="Attempts by worker over time. The list below has the same facts."
      >
        {[...new Set(job.attempts.map(({ worker_id }) => worker_id))].map((worker) => (
          <div class="lane" key={worker}>
            <span class="clip">{worker}</span>
            <div class="track">
              {job.attempts
                .filter(({ worker_id }) => worker_id === worker)
                .map((attempt) => (
                  <Bar key={attempt.epoch} attempt={attempt} checkpoints={checkpoints} now={now} at={at} />
                ))}
            </div>
          </div>
        ))}
        <div class="lane">
          <span />
          <div class="axis">
            {[0, 0.5, 1].map((part) => (
              <span key={part}>{clock(from + part * (to - from), now - from > 43_200_000)}</span>
            ))}
          </div>
        </div>
      </div>
      <ol class="attempts">
        {job.attempts.map((attempt) => (
          <AttemptRow key={attempt.epoch} attempt={attempt} now={now} />
        ))}
      </ol>
    </Card>
  );
}
