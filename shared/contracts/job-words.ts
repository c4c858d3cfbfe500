// What the dashboard and the command line both say of a job. No zod here: client commands must start quickly.
import { formatDuration } from '../runtime/units.js';
import { hasStalled } from './attempt-times.js';
import { causeOf } from './error-words.js';
import type { Attempt, Job } from './job.js';
import { wasNotReviewed } from './review-words.js';
import { HANDED_OFF, hasEnded, SILENCE_WARNING } from './states.js';

/** In place of an owner's name, for jobs that were submitted without a named token. No token can be called this. */
export const NO_OWNER = '-';

const HEADLINE_LENGTH = 500;

/** For times that a page redraws every second, where tenths would only flicker. */
export function inWholeSeconds(seconds: number): string {
  return formatDuration(Math.max(0, Math.ceil(seconds)) * 1000);
}

export function silenceWarningOf({ state, warnings }: Job): string | undefined {
  return state === 'RUNNING' ? warnings.find((warning) => warning.startsWith(SILENCE_WARNING)) : undefined;
}

export function lookInsideHint(job: Job): string {
  const hint = `"baton stack ${job.job_id}" shows where it is, and "baton exec ${job.job_id}" opens a shell in it.`;
  return currentWorkers(job).length > 1 ? `${hint} Both take --node.` : hint;
}

/** The API has one outcome for things that people tell apart. */
export function shownOutcome(
  attempt: Attempt,
): Attempt['outcome'] | 'not_reviewed' | 'stalled' | 'handed_off' {
  if (wasNotReviewed(attempt)) return 'not_reviewed';
  if (hasStalled(attempt)) return 'stalled';
  // Its worker may well be running still: the job made room for another, or for the machine's owner.
  return attempt.outcome === 'drained' && attempt.reason !== HANDED_OFF ? 'handed_off' : attempt.outcome;
}

/** What stands before a line of the log, if its attempt ran on several nodes. */
export function nodePrefix(node: number | undefined): string {
  return node === undefined ? '' : `[node ${node}] `;
}

/** By rank. An earlier server names only the one worker. */
export function workersOf({ worker_id, members }: Attempt): string[] {
  return members?.map((member) => member.worker_id) ?? [worker_id];
}

/** The workers that have the job, or had it last. None while it is queued. */
export function currentWorkers({ worker_id, attempts }: Job): string[] {
  const attempt = attempts.at(-1);
  return worker_id && attempt ? workersOf(attempt) : [];
}

/** What a job asks for, if that is more than one node. */
export function nodesAskedFor({ nodes, min_nodes }: Pick<Job, 'nodes' | 'min_nodes'>): string | null {
  if (!(nodes > 1)) return null;
  return min_nodes && min_nodes < nodes ? `${min_nodes} to ${nodes}` : String(nodes);
}

export function resultText({ result }: Job): string | undefined {
  return result === null || result === undefined
    ? undefined
    : JSON.stringify(result).slice(0, HEADLINE_LENGTH);
}

function runningHeadline(job: Job, now: number): string {
  const { last_output_at, checkpoint_age_seconds: age } = job;
  const quiet = last_output_at && inWholeSeconds((now - Date.parse(last_output_at)) / 1000);
  // The warning keeps its words for as long as the silence lasts, so the time up to now goes before it.
  const silence = silenceWarningOf(job);
  if (silence) return quiet ? `no output for ${quiet}. ${silence}` : silence;
  const startedOver = job.attempts.at(-1)?.resume === 'started_over';
  const problem = startedOver
    ? 'started over, ignoring its checkpoint'
    : (job.checkpoint_problem ?? job.warnings[0]);
  const saved = age !== null && `checkpoint ${inWholeSeconds(age)} ago`;
  return [quiet && `output ${quiet} ago`, problem ?? saved].filter(Boolean).join('; ');
}

/** What is most worth knowing about a job in its state, for one line of a list. */
export function headlineOf(job: Job, now: number): string {
  const headline = hasEnded(job.state)
    ? (resultText(job) ?? (job.error ? causeOf(job.error) : job.warnings[0]))
    : (job.waiting_reason ?? runningHeadline(job, now));
  return headline?.slice(0, HEADLINE_LENGTH) ?? '';
}
