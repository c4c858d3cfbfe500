import type { Command } from 'commander';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples } from '../flags.js';
import { actOnJobs } from '../job-actions.js';
import { JOB_ARGUMENT } from '../job-lookup.js';

export function define(command: Command): void {
  command
    .argument('<jobs...>', JOB_ARGUMENT)
    .option('--checkpoint <id>', 'resume from this checkpoint; "baton status --checkpoints" lists them')
    .option('--json', 'print JSON');
  addApiFlags(command).action(
    (typed: string[], { checkpoint, json }: { checkpoint?: string; json?: boolean }) =>
      actOnJobs(clientOf(command), typed, { done: 'Requeued', json }, (job) => job.retry({ checkpoint })),
  );
  addExamples(command, 'baton retry k3f9', 'baton retry $(baton ls -q --state failed --group lr-sweep)');
}
