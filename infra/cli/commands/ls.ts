import { type Command, Option } from 'commander';
import type { Baton } from '../../../shared/client/baton.js';
import { wholeNumber } from '../../../shared/config/value-kinds.js';
import type { Job } from '../../../shared/contracts/job.js';
import { unreadOfEnded } from '../../../shared/contracts/run-columns.js';
import { JOB_STATES, type JobState } from '../../../shared/contracts/states.js';
import { sortedBy, type Value } from '../../../shared/runtime/values.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples, parsedAs } from '../flags.js';
import { printJobTable, printSortedJobs } from '../job-display.js';
import { jobsAsCsv, valuesCalled } from '../job-values.js';
import { addTableFlags, runFieldCalled, type TableFlags, withFinalMetrics } from '../run-table.js';
import { note, print, printJson } from '../terminal.js';

interface Flags extends TableFlags {
  state?: JobState;
  group?: string;
  owner?: string;
  search?: string;
  limit?: number;
  all?: boolean;
  quiet?: boolean;
}

interface Found {
  found: Job[];
  /** What they are sorted by. */
  values?: Map<Job, Value | undefined>;
}

const DEFAULT_LIMIT = 25;

function jobState(text: string): JobState {
  const typed = text.toUpperCase().replace('-', '_').replace('CANCELED', 'CANCELLED');
  const state = JOB_STATES.find((candidate) => candidate === typed);
  if (!state) throw new Error(`one of ${JOB_STATES.join(', ').toLowerCase()}`);
  return state;
}

/** In the order asked for, with at least one beyond the limit if there are more. */
async function findJobs(baton: Baton, flags: Flags, limit: number): Promise<Found> {
  const { state, group, owner, search, sort, reverse, csv } = flags;
  const needsAll = sort !== undefined || reverse;
  const jobs = await withFinalMetrics(
    () => baton.jobs({ state, group, owner, search, limit: needsAll ? undefined : limit + 1 }),
    (listed) => (sort !== undefined || csv ? unreadOfEnded(listed) : 0),
  );
  if (sort === undefined || jobs.length === 0) return { found: reverse ? jobs.toReversed() : jobs };
  const values = await valuesCalled(sort, jobs);
  return { found: sortedBy(jobs, (job) => values.get(job), { descending: reverse }), values };
}

export function define(command: Command): void {
  command
    .option('-s, --state <state>', 'only jobs in this state', parsedAs('--state', jobState))
    .option('-g, --group <name>', 'only jobs of this group')
    .option('--owner <name>', "for admins: only this user's jobs")
    .option('--search <words>', 'only jobs with all of these in their name, group or id')
    .option(
      '-n, --limit <n>',
      `at most so many (default: ${DEFAULT_LIMIT}, but all of a group)`,
      parsedAs('--limit', wholeNumber(1)),
    )
    .option('-a, --all', 'no limit')
    .addOption(new Option('-q, --quiet', 'print only ids, with no limit').conflicts('csv'));
  addTableFlags(command, 'a metric or a value of the result, among all that match');
  addApiFlags(command).action(async (flags: Flags) => {
    const { state, group, owner, search, sort, all, quiet, csv, json } = flags;
    const limit = flags.limit ?? (all || quiet || csv || group ? Number.POSITIVE_INFINITY : DEFAULT_LIMIT);
    const { found, values } = await findJobs(clientOf(command), flags, limit);
    const jobs = found.slice(0, limit);
    if (json) printJson({ jobs });
    else if (csv) process.stdout.write(jobsAsCsv(jobs));
    else if (quiet) for (const job of jobs) print(job.job_id);
    else if (jobs.length === 0)
      note(state || group || owner || search ? 'No job matches.' : 'No jobs yet. Try: baton run train.py');
    else if (sort && values && !runFieldCalled(sort)) printSortedJobs(jobs, sort, values);
    else printJobTable(jobs);
    if (found.length > limit && !flags.limit)
      note(`These are the ${sort || flags.reverse ? 'first' : 'newest'} ${limit}. --all shows the rest.`);
  });
  addExamples(
    command,
    'baton ls --state running',
    'baton ls --group lr-sweep --json',
    'baton ls --sort accuracy --reverse -n 5',
    'baton purge $(baton ls -q --state failed)',
  );
}
