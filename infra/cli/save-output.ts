import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { DownloadOptions } from '../../shared/client/download.js';
import { EmptyOutput } from '../../shared/client/errors.js';
import type { JobHandle } from '../../shared/client/job-handle.js';
import type { Job } from '../../shared/contracts/job.js';
import { describeLeftover, leftoverOf } from '../../shared/contracts/leftovers.js';
import { hasEnded } from '../../shared/contracts/states.js';
import { UserError } from '../../shared/runtime/errors.js';
import { withProgressBar } from './progress-bar.js';
import { note } from './terminal.js';

const DEFAULT_PARENT = 'baton-output';

type SaveOptions = Pick<DownloadOptions, 'checkpoint' | 'strays' | 'overwrite'> & {
  only?: string[] | undefined;
};

function warn(message: string): void {
  note(`warning: ${message}`, 'yellow');
}

export function savedNothing({ job_id, state, strays }: Job): string {
  const when = hasEnded(state) ? 'in its output folder' : 'so far';
  const elsewhere = strays
    ? ` For the models that it saved elsewhere: baton download ${job_id} --strays`
    : '';
  return `Job ${job_id} has no output. It saved nothing ${when}.${elsewhere}`;
}

export function noMatch(jobId: string, globs: string[]): string {
  const named = globs.map((glob) => JSON.stringify(glob)).join(' or ');
  return `No file of job ${jobId} matches ${named}. "baton files ${jobId}" lists them.`;
}

/** A glob that matches nothing is most likely a slip, also beside one that does. */
async function checkGlobs(handle: JobHandle, { only = [], ...choice }: SaveOptions): Promise<void> {
  const unmatched: string[] = [];
  for (const glob of only) if ((await handle.files({ ...choice, glob })).length === 0) unmatched.push(glob);
  if (unmatched.length === 0) return;
  if (unmatched.length === only.length) throw new UserError(noMatch(handle.id, unmatched));
  warn(noMatch(handle.id, unmatched));
}

/** Says so if that checkpoint, by default the latest, is what a stopped script left. */
async function warnOfLeftover(handle: JobHandle, job: Job, wanted?: string): Promise<void> {
  if (!wanted && job.checkpoint?.resumable !== false) return;
  const checkpoints = await handle.checkpoints();
  const checkpoint = wanted ? checkpoints.find(({ id }) => id === wanted) : job.checkpoint;
  const leftover = leftoverOf(
    job,
    checkpoint,
    checkpoints.find(({ current }) => current),
  );
  if (!leftover) return;
  warn(describeLeftover(leftover, `The output of job ${job.job_id}`));
}

async function download(
  handle: JobHandle,
  destination: string | undefined,
  options: SaveOptions,
): Promise<string> {
  await checkGlobs(handle, options);
  const place = destination ?? join(DEFAULT_PARENT, options.strays ? `${handle.id}-strays` : handle.id);
  if (destination === undefined) {
    mkdirSync(DEFAULT_PARENT, { recursive: true });
    // Keeps the weights out of git, and out of the next upload of this project.
    writeFileSync(join(DEFAULT_PARENT, '.gitignore'), '*\n');
  }
  await withProgressBar(handle.id, (progress) =>
    handle.download(place, { ...options, ...progress, onWarning: warn }),
  );
  return place;
}

/** Downloads a job's output, by default to baton-output/ID, or its strays, to ID-strays. Gives the place. */
export async function saveOutput(
  handle: JobHandle,
  destination: string | undefined,
  options: SaveOptions = {},
): Promise<string> {
  const job = await handle.status();
  if (job.guest_data)
    warn(
      `A guest's machine had a hand in the output of job ${job.job_id}. Loading a pickle from it can run code.`,
    );
  if (options.strays) return download(handle, destination, options);
  if (!job.checkpoint) throw new UserError(savedNothing(job));
  await warnOfLeftover(handle, job, options.checkpoint);
  const place = await download(handle, destination, options).catch((error) => {
    throw error instanceof EmptyOutput && !options.checkpoint ? new UserError(savedNothing(job)) : error;
  });
  if (job.checkpoint.files === 0 && !options.checkpoint) warn(`Job ${job.job_id} saved no files.`);
  return place;
}
