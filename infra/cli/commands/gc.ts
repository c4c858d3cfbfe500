import type { Command } from 'commander';
import { wholeNumber } from '../../../shared/config/value-kinds.js';
import type { Collected } from '../../../shared/contracts/store-usage.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { describeBlobs, printBlobs, STORE_SURVEY_MS } from '../blob-display.js';
import { addExamples, parsedAs } from '../flags.js';
import { note, print, printJson } from '../terminal.js';

interface Flags {
  dryRun?: boolean;
  grace?: number;
  json?: boolean;
}

function printCollected({ dry_run, freed, named, recent, blobs }: Collected): void {
  if (blobs.length > 0) printBlobs(blobs);
  print(
    freed.blobs > 0 ? `${dry_run ? 'Would free' : 'Freed'} ${describeBlobs(freed)}.` : 'Nothing to free.',
  );
  if (named.blobs > 0) note(`Jobs name ${describeBlobs(named)}. To free a blob, purge its jobs first.`);
  if (recent.blobs > 0) {
    note(
      `Kept ${describeBlobs(recent)} that a job may be about to name, after a recent upload or restart of Redis. --grace shortens that wait.`,
    );
  }
}

export function define(command: Command): void {
  command
    .option('--dry-run', 'only show what would be freed')
    .option(
      '--grace <seconds>',
      'how long an upload is kept for the job that is to follow it (default: 3600)',
      parsedAs('--grace', wholeNumber(0, 86_400)),
    )
    .option('--json', 'print JSON');
  addApiFlags(command).action(async ({ dryRun, grace, json }: Flags) => {
    const call = { query: { dry_run: dryRun, grace_seconds: grace }, serverWaitMs: STORE_SURVEY_MS };
    const collected = await clientOf(command).connection.call<Collected>('POST', '/store/gc', call);
    if (json) printJson(collected);
    else printCollected(collected);
  });
  addExamples(command, 'baton gc --dry-run', 'baton purge $(baton ls -q --state failed) && baton gc');
}
