import type { JSX } from 'preact';
import type { Attempt } from '../../../../shared/contracts/job.js';
import type { Machine } from '../../../../shared/contracts/pool.js';
import type { JobState, WorkerState } from '../../../../shared/contracts/states.js';

type Status =
  | Lowercase<JobState>
  | WorkerState
  | Machine['state']
  | NonNullable<Attempt['outcome']>
  | 'started_over'
  | 'not_reviewed'
  | 'stalled'
  | 'handed_off'
  | 'silent'
  | 'unavailable';

const TONES: Partial<Record<Status, string>> = {
  running: 'active',
  busy: 'active',
  completed: 'good',
  idle: 'good',
  failed: 'bad',
  lost: 'bad',
  timed_out: 'bad',
  stalled: 'bad',
  started_over: 'bad',
  set_aside: 'bad',
  pending_review: 'warn',
  silent: 'warn',
  starting: 'warn',
  draining: 'warn',
  paused: 'warn',
  cordoned: 'warn',
};

export function statusLabel(status: string): string {
  return status.charAt(0).toUpperCase() + status.slice(1).toLowerCase().replaceAll('_', ' ');
}

export function Badge({ status }: { status: Status | JobState }): JSX.Element {
  return <span class={`badge ${TONES[status.toLowerCase() as Status] ?? ''}`}>{statusLabel(status)}</span>;
}
