// What the dashboard and the command line both say of a worker. No zod here: client commands must start quickly.
import { inWholeSeconds } from './job-words.js';
import { UNAVAILABLE } from './states.js';
import type { Gpu, JobActivity, Worker } from './worker.js';

/** It is set aside by its `--available-when`, which is no fault. */
export function isUnavailable({ problem }: Worker): boolean {
  return problem?.startsWith(UNAVAILABLE) ?? false;
}

export function shownState(worker: Worker): Worker['state'] | 'unavailable' {
  return worker.state === 'set_aside' && isUnavailable(worker) ? 'unavailable' : worker.state;
}

export function describeGpus(gpus: Gpu[]): string | undefined {
  const models = [...new Set(gpus.map(({ name }) => name))];
  return gpus.length > 0 ? `${gpus.length} x ${models.join(', ')}` : undefined;
}

export function describeLabels(labels: Record<string, string>): string[] {
  return Object.entries(labels).map((label) => label.join('='));
}

/** The worker's part in a job on several nodes. */
export function partOf({ rank, nodes }: JobActivity): string | undefined {
  return nodes > 1 ? `node ${rank} of ${nodes}` : undefined;
}

export function unsavedOf({ unsaved_seconds }: JobActivity): string {
  return unsaved_seconds > 0 ? `${inWholeSeconds(unsaved_seconds)} unsaved` : 'nothing unsaved';
}

/** What handing these jobs off would cost. Whether a script saves when asked is known only afterwards. */
export function describeStake(activity: JobActivity[]): string {
  const seconds = activity.reduce((sum, job) => sum + job.unsaved_seconds, 0);
  const together = activity.some(({ nodes }) => nodes > 1)
    ? ' A job on several nodes stops on all of them.'
    : '';
  if (seconds === 0) return `No work would be lost.${together}`;
  const who = activity.length > 1 ? 'the scripts save' : 'the script saves';
  return `${inWholeSeconds(seconds)} of work would be lost, unless ${who} in time.${together}`;
}
