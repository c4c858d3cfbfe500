import type { Command } from 'commander';
import { hasEnded } from '../../../shared/contracts/states.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { plural } from '../../../shared/runtime/units.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples, requireJobsOrGroup } from '../flags.js';
import { actOnJobs } from '../job-actions.js';
import { JOB_ARGUMENT } from '../job-lookup.js';
import { print, printJson } from '../terminal.js';

export function define(command: Command): void {
  command
    .argument('[jobs...]', JOB_ARGUMENT)
    .option('-g, --group <name>', 'cancel every unfinished job of this group')
    .option('--json', 'print JSON');
  addApiFlags(command).action(
    async (typed: string[], { group, json }: { group?: string; json?: boolean }) => {
      requireJobsOrGroup(typed, group);
      const baton = clientOf(command);
      if (group === undefined)
        return actOnJobs(baton, typed, { done: 'Cancelled', json }, (job) => job.cancel());
      const jobs = await baton.jobs({ group });
      if (jobs.length === 0) throw new UserError(`The group ${group} has no jobs.`);
      await baton.group(group).cancel();
      const jobIds = jobs.filter(({ state }) => !hasEnded(state)).map(({ job_id }) => job_id);
      if (json) printJson({ job_ids: jobIds });
      else print(`Cancelled ${plural(jobIds.length, 'job')} of ${group}`);
    },
  );
  addExamples(command, 'baton cancel k3f9', 'baton cancel --group lr-sweep');
}
