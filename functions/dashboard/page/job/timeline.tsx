import type { JSX } from 'preact';
import { hasFailed, type Phases, phasesOf } from '../../../../shared/contracts/attempt-times.js';
import type { Attempt, Checkpoint, Job } from '../../../../shared/contracts/job.js';
import { shownOutcome, workersOf } from '../../../../shared/contracts/job-words.js';
import { hasEnded } from '../../../../shared/contracts/states.js';
import { formatDuration } from '../../../../shared/runtime/units.js';
import { Badge } from '../parts/badge.js';
import { Card } from '../parts/layout.js';
import { Members } from './members.js';

interface Props {
  job: Job;
  checkpoints: Checkpoint[];
  now: number;
}

/** From a time to its place on the axis, in percent. */
type Scale = (time: number) => number;

const KEY = {
  setup: 'Not running',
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
  phases,
  worker,
  checkpoints,
  at,
}: {
  phases: Phases;
  worker: string;
  checkpoints: Checkpoint[];
  at: Scale;
}): JSX.Element {
  const { attempt, start, scriptStart, unsavedFrom, scriptEnd, end } = phases;
  const span = (kind: keyof typeof KEY, from: number, to: number): JSX.Element | false =>
    to > from && (
      <i
        class={kind}
        style={{ left: `${at(from)}%`, width: `${at(to) - at(from)}%` }}
        title={`Attempt ${attempt.epoch}. ${KEY[kind]}: ${formatDuration(to - from)}`}
      />
    );
  const isAtFault = attempt.rank_at_fault === null || workersOf(attempt)[attempt.rank_at_fault] === worker;
  const kept = checkpoints.filter(({ epoch, resumable }) => resumable && epoch === attempt.epoch);
  // An attempt's last save is known even when it is no longer kept.
  const saves = [...kept.map(({ saved_at }) => saved_at), attempt.last_saved_at].flatMap((time) =>
    time && Date.parse(time) >= start ? Date.parse(time) : [],
  );
  return (
    <>
      {span('setup', start, scriptStart)}
      {span('work', scriptStart, unsavedFrom)}
      {span('unsaved', unsavedFrom, scriptEnd)}
      {span('setup', scriptEnd, end)}
      {[...new Set(saves)].map((time) => (
        <i
          key={time}
          class="saved"
          style={{ left: `${at(time)}%` }}
          title={`Checkpoint at ${clock(time, false)}`}
        />
      ))}
      {hasFailed(attempt) && isAtFault && (
        <i class="failure" style={{ left: `${at(end)}%` }} title={attempt.reason ?? undefined} />
      )}
    </>
  );
}

function resumeRemark({ resume, resumed_from }: Attempt): string | null {
  if (!resumed_from) return null;
  if (resume === 'loaded') return `resumed from checkpoint ${resumed_from}`;
  if (resume === 'started_over') return `ignored checkpoint ${resumed_from}`;
  return `was given checkpoint ${resumed_from}${resume ? ', and may or may not have loaded it' : ''}`;
}

function AttemptRow({ attempt, start, end }: Phases): JSX.Element {
  const outcome = shownOutcome(attempt);
  const remarks = [
    resumeRemark(attempt),
    attempt.reason?.replace(/:$/, ''),
    attempt.fenced_writes > 0 && `late writes refused: ${attempt.fenced_writes}`,
  ];
  return (
    <li>
      <span>
        Attempt {attempt.epoch} on{' '}
        <strong>
          <Members workers={workersOf(attempt)} />
        </strong>
      </span>
      {outcome ? <Badge status={outcome} /> : <span class="badge active">In progress</span>}
      <span class="number">{formatDuration(end - start)}</span>
      <span class="muted">
        {attempt.resume === 'started_over' && <Badge status={attempt.resume} />}{' '}
        {remarks.filter(Boolean).join(' · ')}
      </span>
    </li>
  );
}

export function Timeline({ job, checkpoints, now }: Props): JSX.Element {
  const phases = phasesOf(job, now);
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
        {[...new Set(job.attempts.flatMap(workersOf))].map((worker) => (
          <div class="lane" key={worker}>
            <span class="clip" title={worker}>
              {worker}
            </span>
            <div class="track">
              {phases
                .filter(({ attempt }) => workersOf(attempt).includes(worker))
                .map((each) => (
                  <Bar
                    key={each.attempt.epoch}
                    phases={each}
                    worker={worker}
                    checkpoints={checkpoints}
                    at={at}
                  />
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
        {phases.map((each) => (
          <AttemptRow key={each.attempt.epoch} {...each} />
        ))}
      </ol>
    </Card>
  );
}
