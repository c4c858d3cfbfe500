import type { Command } from 'commander';
import { openChannel, readAll } from '../../../shared/client/open-channel.js';
import { revealed } from '../../../shared/runtime/revealed.js';
import { MIB } from '../../../shared/runtime/units.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples, nodeOption } from '../flags.js';
import { findJob, JOB_ARGUMENT } from '../job-lookup.js';
import { print, printJson } from '../terminal.js';

const MOST_STACK_BYTES = 8 * MIB;

export function define(command: Command): void {
  command.argument('<job>', JOB_ARGUMENT).addOption(nodeOption()).option('--json', 'print JSON');
  addApiFlags(command).action(async (typed: string, { node, json }: { node?: number; json?: boolean }) => {
    const baton = clientOf(command);
    const job = await findJob(baton, typed);
    const { channel, epoch } = await openChannel(
      baton.connection,
      { jobId: job.id, node },
      { kind: 'stack' },
    );
    const stacks = revealed((await readAll(channel, MOST_STACK_BYTES)).data).trimEnd();
    if (json) printJson({ job_id: job.id, epoch, stacks });
    else print(stacks);
  });
  addExamples(command, 'baton stack k3f9', 'baton stack --node 1 k3f9');
}
