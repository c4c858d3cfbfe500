import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { DownloadOptions } from '../../shared/client/download.js';
import type { JobHandle } from '../../shared/client/job-handle.js';
import { withProgressBar } from './progress-bar.js';
import { note } from './terminal.js';

const DEFAULT_PARENT = 'baton-output';

/** Downloads a job's output, by default to baton-output/ID, or its strays, to ID-strays. Gives the place. */
export async function saveOutput(
  job: JobHandle,
  destination: string | undefined,
  options: Pick<DownloadOptions, 'checkpoint' | 'strays' | 'overwrite'> = {},
): Promise<string> {
  const place = destination ?? join(DEFAULT_PARENT, options.strays ? `${job.id}-strays` : job.id);
  if (destination === undefined) {
    mkdirSync(DEFAULT_PARENT, { recursive: true });
    // Keeps the weights out of git, and out of the next upload of this project.
    writeFileSync(join(DEFAULT_PARENT, '.gitignore'), '*\n');
  }
  const onWarning = (message: string): void => note(`warning: ${message}`, 'yellow');
  await withProgressBar(job.id, (progress) => job.download(place, { ...options, ...progress, onWarning }));
  return place;
}
