import type { Command } from 'commander';
import type { Baton } from '../../../shared/client/baton.js';
import { leftBy } from '../../../shared/contracts/leftovers.js';
import { formatBytes } from '../../../shared/runtime/units.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples } from '../flags.js';
import { ago, printJobStatus } from '../job-display.js';
import { findJobToReview, isForbidden, JOB_ARGUMENT } from '../job-lookup.js';
import { printRequest, readRequest } from '../review-display.js';
import { printTable } from '../table.js';
import { note, print, printJson } from '../terminal.js';

async function showRequest(baton: Baton, jobId: string, json?: boolean): Promise<void> {
  const request = await readRequest(baton, jobId);
  if (json) return printJson(request);
  await printRequest(request);
  if (request.spec.code) print(`# "baton review ${jobId}" lists the files of its project.`);
}

export function define(command: Command): void {
  command
    .argument('<job>', JOB_ARGUMENT)
    .option('--checkpoints', 'list its checkpoints instead')
    .option('--request', 'show what it runs instead, to review it')
    .option('--json', 'print JSON');
  addApiFlags(command).action(
    async (typed: string, flags: { checkpoints?: boolean; request?: boolean; json?: boolean }) => {
      const baton = clientOf(command);
      const job = await findJobToReview(baton, typed);
      // A worker's token may see only the request.
      const status = flags.request
        ? undefined
        : await job.status().catch((error) => {
            if (flags.checkpoints || !isForbidden(error)) throw error;
          });
      if (!status) return showRequest(baton, job.id, flags.json);
      if (!flags.checkpoints && flags.json) return printJson(status);
      const checkpoints = await job.checkpoints();
      if (!flags.checkpoints)
        return printJobStatus(
          status,
          checkpoints.find(({ current }) => current),
        );
      if (flags.json) return printJson({ checkpoints });
      if (checkpoints.length === 0) return note(`Job ${job.id} has no checkpoint.`);
      printTable(
        ['CHECKPOINT', 'TAKEN', 'FILES', 'SIZE', 'RESUMABLE', 'WARNINGS'],
        checkpoints.map(({ id, epoch, created_at, files, bytes, resumable, refresh, current, warnings }) => [
          id,
          ago(created_at),
          String(files),
          formatBytes(bytes),
          resumable
            ? `yes${current ? ', current' : ''}`
            : `no, ${refresh ? 'only newer logs' : `left by a ${leftBy(status, { epoch })}`}`,
          warnings.join('; '),
        ]),
      );
    },
  );
  addExamples(command, 'baton status k3f9', 'baton status k3f9 --json | jq .result');
}
