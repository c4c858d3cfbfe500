import type { Command } from 'commander';
import { leftBy } from '../../../shared/contracts/leftovers.js';
import type { JobSpec } from '../../../shared/contracts/submission.js';
import { formatBytes } from '../../../shared/runtime/units.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples } from '../flags.js';
import { ago, printJobStatus } from '../job-display.js';
import { findJob, JOB_ARGUMENT } from '../job-lookup.js';
import { printTable } from '../table.js';
import { harmless, note, print, printJson } from '../terminal.js';

export function define(command: Command): void {
  command
    .argument('<job>', JOB_ARGUMENT)
    .option('--checkpoints', 'list its checkpoints instead')
    .option('--request', 'show what it runs instead, to review it')
    .option('--json', 'print JSON');
  addApiFlags(command).action(
    async (typed: string, flags: { checkpoints?: boolean; request?: boolean; json?: boolean }) => {
      const baton = clientOf(command);
      const job = await findJob(baton, typed);
      if (flags.request) {
        const { spec } = await baton.connection.call<{ spec: JobSpec }>('GET', `/jobs/${job.id}/request`);
        if (flags.json) return printJson({ spec });
        const { stringify } = await import('yaml');
        const given = Object.entries(spec).filter(
          ([, value]) => !/^(null|false|\[]|{})$/.test(JSON.stringify(value)),
        );
        return print(harmless(stringify(Object.fromEntries(given), { blockQuote: 'literal' })).trimEnd());
      }
      if (!flags.checkpoints && flags.json) return printJson(await job.status());
      const [status, checkpoints] = await Promise.all([job.status(), job.checkpoints()]);
      if (!flags.checkpoints)
        return printJobStatus(
          status,
          checkpoints.find(({ current }) => current),
        );
      if (flags.json) return printJson({ checkpoints });
      if (checkpoints.length === 0) return note(`Job ${job.id} has no checkpoint.`);
      printTable(
        ['CHECKPOINT', 'TAKEN', 'FILES', 'SIZE', 'RESUMABLE', 'WARNINGS'],
        checkpoints.map(({ id, epoch, created_at, files, bytes, resumable, current, warnings }) => [
          id,
          ago(created_at),
          String(files),
          formatBytes(bytes),
          resumable ? `yes${current ? ', current' : ''}` : `no, left by a ${leftBy(status, { epoch })}`,
          warnings.join('; '),
        ]),
      );
    },
  );
  addExamples(command, 'baton status k3f9', 'baton status k3f9 --json | jq .result');
}
