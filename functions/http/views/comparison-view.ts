import pLimit from 'p-limit';
import type { Comparison, Run } from '../../../shared/contracts/comparison.js';
import { unreadOfEnded, valuesIn } from '../../../shared/contracts/run-columns.js';
import { messageOf, Outage } from '../../../shared/runtime/errors.js';
import { readingAhead } from '../../../shared/runtime/loops.js';
import { PromiseCache } from '../../../shared/runtime/promise-cache.js';
import { KIB, plural } from '../../../shared/runtime/units.js';
import type { Value } from '../../../shared/runtime/values.js';
import type { Store } from '../../../shared/storage/store.js';
import { differingSettings } from '../../comparing/differing-settings.js';
import { type Setting, settingsOf } from '../../comparing/job-settings.js';
import { shortValue, shownText } from '../../comparing/shown-text.js';
import type { Deps } from '../../deps.js';
import { latestOf } from '../../job-metrics/catch-up.js';
import type { LiveJob } from '../../state/jobs/read-jobs.js';
import { readSubmission } from '../../state/records/job-records.js';
import { readResult } from '../../state/records/job-result.js';
import { metricsView } from './job-view.js';

type Values = Record<string, Value>;
/** Messages, by job. */
type Faults = Map<string, string>;

interface ValueTable {
  names: string[];
  byJob: Map<string, Values>;
  warnings: string[];
}

const MOST_COLUMNS = 100;
const JOBS_CACHED = 2000;
const LONGEST_CACHED = 32 * KIB;
const READS_AT_ONCE = 16;
const GROUPS_CACHED = 16;
const CACHED_MS = 3_600_000;

// A page asks every few seconds, and neither a submission nor a stored result ever changes.
const settingsByJob = new PromiseCache<string>(JOBS_CACHED, CACHED_MS);
const resultsByKey = new PromiseCache<Values>(JOBS_CACHED, CACHED_MS);
const tablesByJobIds = new PromiseCache<ValueTable>(GROUPS_CACHED, CACHED_MS);
// For all requests together.
const inTurnAtStore = pLimit(READS_AT_ONCE);

/** What can be read of each job, in order. One job's fault must not hide the others, so it only goes into `faults`. */
async function* readEach<T>(
  jobs: LiveJob[],
  faults: Faults,
  read: (job: LiveJob) => Promise<T>,
): AsyncGenerator<T> {
  const readOne = (job: LiveJob): Promise<T | undefined> =>
    read(job).catch((error) => {
      if (error instanceof Outage) throw error;
      faults.set(job.job_id, messageOf(error));
      return undefined;
    });
  for await (const value of readingAhead(jobs, READS_AT_ONCE, readOne)) if (value) yield value;
}

function unreadable(faults: Faults, what: string): string[] {
  const [first] = faults;
  return first ? [`The ${what} of ${plural(faults.size, 'job')} cannot be read. ${first.join(': ')}`] : [];
}

async function readSettings(store: Store, { job_id }: LiveJob): Promise<Setting[]> {
  const json = await settingsByJob.get(job_id, () =>
    inTurnAtStore(async () => JSON.stringify(settingsOf((await readSubmission(store, job_id)).spec))),
  );
  if (json.length > LONGEST_CACHED) settingsByJob.forget(job_id);
  return JSON.parse(json);
}

function beyondLimit(count: number, what: string): string[] {
  return count > MOST_COLUMNS ? [`Only the first ${MOST_COLUMNS} ${what} are shown.`] : [];
}

async function readSettingsTable(store: Store, jobs: LiveJob[]): Promise<ValueTable> {
  const key = jobs.map(({ job_id }) => job_id).join();
  const table = await tablesByJobIds.get(key, async () => {
    const faults: Faults = new Map();
    const all = await differingSettings(readEach(jobs, faults, (job) => readSettings(store, job)));
    const readable = jobs.filter(({ job_id }) => !faults.has(job_id));
    const columns = all.slice(0, MOST_COLUMNS);
    const valuesOf = (run: number): Values =>
      Object.fromEntries(
        columns.flatMap(({ name, values }) => (values.has(run) ? [[name, values.get(run) ?? null]] : [])),
      );
    return {
      names: columns.map(({ name }) => name),
      byJob: new Map(readable.map(({ job_id }, run) => [job_id, valuesOf(run)])),
      warnings: [...unreadable(faults, 'settings'), ...beyondLimit(all.length, 'settings')],
    };
  });
  if (table.byJob.size < jobs.length) tablesByJobIds.forget(key);
  return table;
}

function readResultValues(store: Store, job: LiveJob): Promise<Values> {
  const read = async (): Promise<Values> => {
    const values: [string, Value][] = [];
    for (const [name, value] of valuesIn(await readResult(store, job), 'result')) {
      if (values.push([shownText(name), shortValue(value)]) > MOST_COLUMNS) break;
    }
    return Object.fromEntries(values);
  };
  return job.result_key ? resultsByKey.get(job.result_key, () => inTurnAtStore(read)) : read();
}

async function readResults(store: Store, jobs: LiveJob[]): Promise<Omit<ValueTable, 'names'>> {
  const [byJob, faults] = [new Map<string, Values>(), new Map()];
  const read = async (job: LiveJob) => [job.job_id, await readResultValues(store, job)] as const;
  for await (const [jobId, values] of readEach(jobs, faults, read)) byJob.set(jobId, values);
  return { byJob, warnings: unreadable(faults, 'result') };
}

/** Leaves the runs only the values that have a column. */
function limitColumns(runs: Run[], kind: 'metrics' | 'results'): { names: string[]; warnings: string[] } {
  const all = [...new Set(runs.flatMap((run) => Object.keys(run[kind])))];
  const names = new Set(all.slice(0, MOST_COLUMNS));
  for (const run of all.length > names.size ? runs : []) {
    const kept = Object.entries(run[kind]).filter(([name]) => names.has(name));
    Object.assign(run, { [kind]: Object.fromEntries(kept) });
  }
  return { names: [...names], warnings: beyondLimit(all.length, kind) };
}

export async function viewComparison(deps: Deps, jobs: LiveJob[]): Promise<Omit<Comparison, 'left_out'>> {
  const [settings, stored, latest] = await Promise.all([
    readSettingsTable(deps.store, jobs),
    readResults(deps.store, jobs),
    latestOf(deps, jobs),
  ]);
  const views = jobs.map((job) => ({ ...job, ...metricsView(job, latest.get(job.job_id)) }));
  const runs = views.map(({ job_id, name = null, state, metrics }) => ({
    ...{ job_id, name, state, settings: settings.byJob.get(job_id) ?? {} },
    ...{ metrics, results: stored.byJob.get(job_id) ?? {} },
  }));
  const [metrics, results] = [limitColumns(runs, 'metrics'), limitColumns(runs, 'results')];
  return {
    columns: { settings: settings.names, metrics: metrics.names, results: results.names },
    runs,
    unread_lines: unreadOfEnded(views),
    warnings: [settings, stored, metrics, results].flatMap(({ warnings }) => warnings),
  };
}
