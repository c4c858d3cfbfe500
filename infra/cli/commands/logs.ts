import type { Command } from 'commander';
import { wholeNumber } from '../../../shared/config/value-kinds.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples, nodeOption, parsedAs } from '../flags.js';
import { findJob, JOB_ARGUMENT } from '../job-lookup.js';
import { printLog } from '../log-printer.js';

interface Flags {
  follow?: boolean;
  tail?: number;
  node?: number;
  search?: string;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .argument('<job>', JOB_ARGUMENT)
    .option('-f, --follow', 'go on until the job ends')
    .option('-n, --tail <n>', 'start with the last so many lines', parsedAs('--tail', wholeNumber(0)))
    .addOption(nodeOption('for a job on several nodes: only the lines of this one'))
    .option('--search <text>', 'only the lines that hold this, in any case')
    .option('--json', 'print each line as JSON, with its number, source and node');
  addApiFlags(command).action(async (typed: string, { follow = false, tail, node, search, json }: Flags) => {
    const job = await findJob(clientOf(command), typed);
    await printLog(job.logs({ follow, tail, node, search }), { merged: true, json });
  });
  addExamples(command, 'baton logs k3f9 | grep loss', 'baton logs -f -n 20 k3f9', 'baton logs --node 1 k3f9');
}
