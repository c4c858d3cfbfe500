import { phasesOf, runTime, timeLost } from '../../shared/contracts/attempt-times.js';
import type { Checkpoint, Job } from '../../shared/contracts/job.js';
import {
  currentWorkers,
  headlineOf,
  lookInsideHint,
  nodesAskedFor,
  resultText,
  shownOutcome,
  silenceWarningOf,
  workersOf,
} from '../../shared/contracts/job-words.js';
import { describeLeftover, leftoverOf } from '../../shared/contracts/leftovers.js';
import { hasEnded } from '../../shared/contracts/states.js';
import { formatBytes, formatDuration, plural } from '../../shared/runtime/units.js';
import { formatNumber, type Value } from '../../shared/runtime/values.js';
import { printTable } from './table.js';
import { harmless, paint, print, STATE_COLORS } from './terminal.js';

const LABEL_WIDTH = 13;
const METRICS_WIDTH = 80 - LABEL_WIDTH;
const MOST_WORKERS_NAMED = 4;

export function ago(time: string): string {
  return `${formatDuration(Math.max(0, Date.now() - Date.parse(time)))} ago`;
}

function checkpointAge({ checkpoint_age_seconds: seconds }: Job): string {
  return `${formatDuration((seconds ?? 0) * 1000)} ago`;
}

/** Why it waits, after its place in the queue if it has one. */
export function waitingLine({ queue_position: place, waiting_reason: reason }: Job): string | null {
  return place ? [`#${place} in the queue`, reason].filter(Boolean).join(', ') : reason;
}

/** For a narrow column, such as "gpu-1 +3". */
function firstAndCount([first = '', ...others]: string[]): string {
  return others.length > 0 ? `${first} +${others.length}` : first;
}

function ranFor(job: Job): string | null {
  return job.attempts.length > 0 ? formatDuration(runTime(job, Date.now())) : null;
}

export function printJobTable(jobs: Job[]): void {
  printTable(
    ['ID', 'NAME', 'STATE', 'WORKER', 'OWNER', 'RAN', 'SUBMITTED', 'DETAIL'],
    jobs.map((job) => [
      job.job_id,
      job.name,
      { text: job.state, color: STATE_COLORS[job.state] },
      firstAndCount(currentWorkers(job)),
      job.submitted_by,
      ranFor(job),
      ago(job.created_at),
      {
        text: waitingLine(job) ?? headlineOf(job, Date.now()),
        color: silenceWarningOf(job) ? 'yellow' : undefined,
      },
    ]),
  );
}

/** The name comes last and whole, since a sweep's settings are in it. */
export function printSortedJobs(jobs: Job[], heading: string, values: Map<Job, Value | undefined>): void {
  const shown = (value: Value | undefined): string =>
    typeof value === 'number' ? formatNumber(value) : String(value ?? '-');
  printTable(
    ['ID', 'STATE', heading, 'OWNER', 'RAN', 'NAME'],
    jobs.map((job) => [
      job.job_id,
      { text: job.state, color: STATE_COLORS[job.state] },
      shown(values.get(job)),
      job.submitted_by,
      ranFor(job),
      job.name,
    ]),
    { whole: true },
  );
}

/** As many to a line as fit in 80 columns. A server of an earlier release gives none. */
function metricsLines({ metrics = {}, state, unread_lines = 0 }: Job): string {
  const lines: string[] = [];
  for (const [name, value] of Object.entries(metrics)) {
    const pair = `${name}=${formatNumber(value ?? Number.NaN)}`;
    const fits = `${lines.at(-1)}  ${pair}`.length <= METRICS_WIDTH && lines.length > 0;
    lines.push(fits ? `${lines.pop()}  ${pair}` : pair);
  }
  if (hasEnded(state) && unread_lines > 0)
    lines.push(`not final: ${plural(unread_lines, 'log line')} left to read`);
  return lines.join('\n');
}

function checkpointLine(job: Job): string {
  const { checkpoint } = job;
  if (!checkpoint) return hasEnded(job.state) ? 'none' : 'none yet';
  const size = `${plural(checkpoint.files, 'file')}, ${formatBytes(checkpoint.bytes)}`;
  if (checkpoint.refresh) return `no save yet, only logs: ${size}`;
  return `${checkpointAge(job)}: ${size} (${checkpoint.id}${checkpoint.resumable ? '' : ', for download only'})`;
}

function straysLine({ job_id, strays }: Job): string | null {
  if (!strays) return null;
  const size = `${plural(strays.files, 'file')}, ${formatBytes(strays.bytes)}`;
  return `${size}, saved outside the output folder: baton download ${job_id} --strays`;
}

function nodesLines(job: Job): string | null {
  const asked = nodesAskedFor(job);
  return asked && [asked, ...currentWorkers(job).map((worker, rank) => `node ${rank}: ${worker}`)].join('\n');
}

function workersCell(workers: string[]): string {
  return workers.length > MOST_WORKERS_NAMED ? firstAndCount(workers) : workers.join(',');
}

function timeLostLine(job: Job): string | null {
  const { unsaved, recovery } = timeLost(job, Date.now());
  if (unsaved + recovery === 0) return null;
  return `${formatDuration(unsaved + recovery)} (${formatDuration(unsaved)} of work not saved, ${formatDuration(recovery)} to recover)`;
}

/** `current` is the checkpoint that the job would resume from. */
export function printJobStatus(job: Job, current: Checkpoint | undefined): void {
  const leftover = leftoverOf(job, job.checkpoint, current);
  const where = job.worker_id && !hasEnded(job.state) ? ` on ${firstAndCount(currentWorkers(job))}` : '';
  const isSilent = silenceWarningOf(job) !== undefined;
  const state = `${paint(STATE_COLORS[job.state], job.state)}${where}${isSilent ? paint('yellow', ', but silent') : ''}`;
  print('State'.padEnd(LABEL_WIDTH) + state);
  const warnings = new Set([job.checkpoint_problem, ...job.warnings, ...(job.checkpoint?.warnings ?? [])]);
  const fields: [string, string | null][] = [
    ['Waiting', waitingLine(job)],
    ['Job', job.job_id],
    ['Name', job.name],
    ['Group', job.group],
    ['Submitted', ago(job.created_at) + (job.submitted_by ? ` by ${job.submitted_by}` : '')],
    ['Priority', job.priority === 0 ? null : String(job.priority)],
    ['Nodes', nodesLines(job)],
    ['After', job.depends_on.join(', ')],
    ['Last output', job.last_output_at && ago(job.last_output_at)],
    ['Checkpoint', checkpointLine(job)],
    ['Output', leftover && describeLeftover(leftover, 'It')],
    ['Strays', straysLine(job)],
    ['Time lost', timeLostLine(job)],
    ...[...warnings].map((warning): [string, string | null] => ['Warning', warning]),
    ['Hint', isSilent ? lookInsideHint(job) : null],
    ['Metrics', metricsLines(job)],
    ['Result', resultText(job) ?? null],
    ['Error', job.error && (job.error_code ? `${job.error_code}: ${job.error}` : job.error)],
  ];
  for (const [label, value] of fields) {
    if (value)
      print(
        label.padEnd(LABEL_WIDTH) +
          harmless(value)
            .trimEnd()
            .replaceAll('\n', '\n'.padEnd(LABEL_WIDTH + 1)),
      );
  }
  if (job.attempts.length === 0) return;
  print('');
  printTable(
    ['ATTEMPT', 'WORKER', 'STARTED', 'RAN', 'RESUMED FROM', 'RESUME', 'OUTCOME', 'WHY'],
    phasesOf(job, Date.now()).map(({ attempt, scriptStart, scriptEnd }) => [
      String(attempt.epoch),
      workersCell(workersOf(attempt)),
      ago(attempt.started_at),
      formatDuration(scriptEnd - scriptStart),
      attempt.resumed_from,
      attempt.resume === 'started_over' ? { text: 'started over', color: 'red' } : attempt.resume,
      shownOutcome(attempt)?.replace('_', ' ') ?? 'under way',
      [
        attempt.reason?.split(/:?\n/)[0],
        attempt.fenced_writes > 0 && `${plural(attempt.fenced_writes, 'late write')} refused`,
      ]
        .filter(Boolean)
        .join('; '),
    ]),
    { whole: true },
  );
}

/** For one job, its script's exit code where it has one. Otherwise 0 only if all completed. */
export function exitStatusOf(jobs: Job[]): number {
  if (jobs.every(({ state }) => state === 'COMPLETED')) return 0;
  const code = jobs.length === 1 ? (jobs[0]?.exit_code ?? 0) : 0;
  return code > 0 && code < 256 ? code : 1;
}
