import type { Command } from 'commander';
import { wholeNumber } from '../../../shared/config/value-kinds.js';
import type { JobUsage, StoreUsage, UserUsage } from '../../../shared/contracts/store-usage.js';
import { formatBytes } from '../../../shared/runtime/units.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { describeBlobs, printBlobs, STORE_SURVEY_MS } from '../blob-display.js';
import { addExamples, parsedAs } from '../flags.js';
import { type Cell, printTable } from '../table.js';
import { note, print, printJson, STATE_COLORS } from '../terminal.js';

interface Flags {
  user?: string;
  limit?: number;
  json?: boolean;
}

function userRow({ name, jobs, job_bytes, blob_bytes }: UserUsage): Cell[] {
  return [name ?? '(admin)', String(jobs), formatBytes(job_bytes), formatBytes(blob_bytes)];
}

function jobRow(job: JobUsage): Cell[] {
  const { state, bytes, checkpoint_bytes, log_bytes, dataset_bytes } = job;
  return [
    job.job_id,
    state ? { text: state, color: STATE_COLORS[state] } : { text: 'gone', color: 'dim' },
    ...[bytes, checkpoint_bytes, log_bytes, dataset_bytes].map((size) => (size ? formatBytes(size) : null)),
    job.submitted_by,
    job.name,
  ];
}

function printUsage({ users, jobs, blobs, unnamed, warnings, ...totals }: StoreUsage): void {
  const parts = `${formatBytes(totals.job_bytes)} of jobs' data, ${formatBytes(totals.blob_bytes)} of blobs, ${formatBytes(totals.record_bytes)} of records`;
  print(`${formatBytes(totals.bytes)}: ${parts}`);
  if (users.length > 0) {
    print('');
    printTable(['USER', 'JOBS', 'DATA', 'BLOBS'], users.map(userRow));
  }
  if (jobs.length > 0) {
    print('');
    printTable(['JOB', 'STATE', 'SIZE', 'CHECKPOINTS', 'LOG', 'DATASET', 'USER', 'NAME'], jobs.map(jobRow));
  }
  if (blobs.length > 0) {
    print('');
    printBlobs(blobs);
  }
  for (const warning of warnings) note(warning, 'yellow');
  if (unnamed.blobs > 0) note(`No job names ${describeBlobs(unnamed)}. "baton gc" frees such blobs.`);
}

export function define(command: Command): void {
  command
    .option('--user <name>', "only this user's jobs and their blobs (for admins)")
    .option(
      '-n, --limit <count>',
      'how many of the largest jobs and blobs to list (default: 20)',
      parsedAs('--limit', wholeNumber(1, 10_000)),
    )
    .option('--json', 'print JSON');
  addApiFlags(command).action(async ({ user, limit, json }: Flags) => {
    const call = { query: { owner: user, limit }, serverWaitMs: STORE_SURVEY_MS };
    const usage = await clientOf(command).connection.call<StoreUsage>('GET', '/store/usage', call);
    if (json) printJson(usage);
    else printUsage(usage);
  });
  addExamples(command, 'baton du', 'baton du --user alice -n 100', 'baton du --json | jq .bytes');
}
