import pLimit from 'p-limit';
import type { Comparison, Run } from '../../../shared/contracts/comparison.js';
import { unreadOfEnded, valuesIn } from '../../../shared/contracts/run-columns.js';
import { messageOf, Outage } from '../../../shared/runtime/errors.js';
import { PromiseCache } from '../../../shared/runtime/promise-cache.js';
import { plural } from '../../../shared/runtime/units.js';
import type { Value } from '../../../shared/runtime/values.js';
import type { Store } from '../../../shared/storage/store.js';
import { differingSettings } from '../../comparing/differing-settings.js';
import { type Setting, settingsOf } from '../../comparing/job-settings.js';
import { shortValue, shownText } from '../../comparing/shown-text.js';
import type { Deps } from '../../deps.js';
import type { LiveJob } from '../../state/jobs/read-jobs.js';
import { readSubmission } from '../../state/records/job-records.js';
import { readResult } from '../../state/records/job-result.js';
import { viewJobs } from './job-view.js';

type Values = Record<string, Value>;

interface SettingsTable {
  names: string[];
  byJob: Map<string, Values>;
  warnings: string[];
}

const MOST_COLUMNS = 100;
const JOBS_CACHED = 2000;
const MOST_SETTINGS_CACHED = 100;
const GROUPS_CACHED = 16;
const CACHED_MS = 3_600_000;

// A page asks every few seconds, and neither a submission nor a stored result ever changes.
const settingsByJob = new PromiseCache<Setting[]>(JOBS_CACHED, CACHED_MS);
const resultsByKey = new PromiseCache<Values>(JOBS_CACHED, CACHED_MS);
const tablesByJobIds = new PromiseCache<SettingsTable>(GROUPS_CACHED, CACHED_MS);
// For all requests together.
const inTurnAtStore = pLimit(16);

/** What could be read, by job. One job's fault must not hide the others. */
async function readEach<T>(jobs: LiveJob[], what: string, read: (job: LiveJob) => Promise<T>) {
  const found = new Map<string, T>();
  const faults: string[] = [];
  const outcomes = await Promise.allSettled(jobs.map(read));
  for (const [at, outcome] of outcomes.entries()) {
    const { job_id } = jobs[at] as LiveJob;
    if (outcome.status === 'fulfilled') found.set(job_id, outcome.value);
    else if (outcome.reason instanceof Outage) throw outcome.reason;
    else faults.push(`${job_id}: ${messageOf(outcome.reason)}`);
  }
  const warning = `The ${what} of ${plural(faults.length, 'job')} cannot be read. ${faults[0]}`;
  return { found, warnings: faults.length > 0 ? [warning] : [] };
}

async function readSettings(store: Store, { job_id }: LiveJob): Promise<Setting[]> {
  const settings = await settingsByJob.get(job_id, () =>
    inTurnAtStore(async () => settingsOf((await readSubmission(store, job_id)).spec)),
  );
  if (settings.length > MOST_SETTINGS_CACHED) settingsByJob.forget(job_id);
  return settings;
}

function beyondLimit(count: number, what: string): string[] {
  return count > MOST_COLUMNS ? [`Only the first ${MOST_COLUMNS} ${what} are shown.`] : [];
}

async function readSettingsTable(store: Store, jobs: LiveJob[]): Promise<SettingsTable> {
  const key = jobs.map(({ job_id }) => job_id).join();
  const table = await tablesByJobIds.get(key, async () => {
    const { found, warnings } = await readEach(jobs, 'settings', (job) => readSettings(store, job));
    const all = await differingSettings([...found.values()]);
    const columns = all.slice(0, MOST_COLUMNS);
    const valuesOf = (run: number): Values =>
      Object.fromEntries(
        columns.flatMap(({ name, values }) => (values.has(run) ? [[name, values.get(run) ?? null]] : [])),
      );
    return {
      names: columns.map(({ name }) => name),
      byJob: new Map([...found.keys()].map((jobId, run) => [jobId, valuesOf(run)])),
      warnings: [...warnings, ...beyondLimit(all.length, 'settings')],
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
  const [settings, stored, views] = await Promise.all([
    readSettingsTable(deps.store, jobs),
    readEach(jobs, 'result', (job) => readResultValues(deps.store, job)),
    // Without their results, which the view would fetch whole every time.
    viewJobs(
      deps,
      jobs.map((job) => ({ ...job, result: undefined, result_key: undefined })),
    ),
  ]);
  const runs = views.map(({ job_id, name, state, metrics }) => ({
    ...{ job_id, name, state, settings: settings.byJob.get(job_id) ?? {} },
    ...{ metrics, results: stored.found.get(job_id) ?? {} },
  }));
  const [metrics, results] = [limitColumns(runs, 'metrics'), limitColumns(runs, 'results')];
  return {
    columns: { settings: settings.names, metrics: metrics.names, results: results.names },
    runs,
    unread_lines: unreadOfEnded(views),
    warnings: [settings, stored, metrics, results].flatMap(({ warnings }) => warnings),
  };
}
