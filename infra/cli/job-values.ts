import { runTime } from '../../shared/contracts/attempt-times.js';
import type { Run } from '../../shared/contracts/comparison.js';
import type { Job } from '../../shared/contracts/job.js';
import {
  columnsOf,
  RUN_FIELDS,
  type RunColumn,
  valueAt,
  valuesIn,
} from '../../shared/contracts/run-columns.js';
import { toCsv } from '../../shared/runtime/csv.js';
import type { Value } from '../../shared/runtime/values.js';
import { findColumn, runFieldCalled } from './run-table.js';

const CSV_FIELDS = [...RUN_FIELDS, 'group', 'submitted_by', 'created_at', 'error_code'] as const;
const RUN_SECONDS = 'run_seconds';

/** A server of an earlier release gives no metrics. */
function asRun(job: Job): Job & Run {
  const results = Object.fromEntries(valuesIn(job.result, 'result'));
  return { ...job, settings: {}, metrics: job.metrics ?? {}, results };
}

function columnsIn(runs: Run[], fields?: string[]): RunColumn[] {
  const namesOf = (kind: RunColumn['kind']): string[] => [
    ...new Set(runs.flatMap((run) => Object.keys(run[kind]))),
  ];
  return columnsOf({ settings: [], metrics: namesOf('metrics'), results: namesOf('results') }, fields);
}

/** Each job's value of this name. Scripts differ, so one that did not print it may have it in its result. */
export async function valuesCalled(name: string, jobs: Job[]): Promise<Map<Job, Value | undefined>> {
  const field = runFieldCalled(name);
  if (field) return new Map(jobs.map((job) => [job, job[field]]));
  const runs = new Map(jobs.map((job) => [job, asRun(job)]));
  const column = await findColumn('--sort', name, columnsIn([...runs.values()]));
  return new Map(
    [...runs].map(([job, run]) => [
      job,
      valueAt(run, column) ?? valueAt(run, { ...column, kind: 'results' }),
    ]),
  );
}

export function jobsAsCsv(jobs: Job[]): string {
  const runs = jobs.map(asRun);
  const headings = [...CSV_FIELDS, RUN_SECONDS];
  const columns = columnsIn(runs, headings);
  return toCsv([
    [...headings, ...columns.map(({ label }) => label)],
    ...runs.map((run) => [
      ...CSV_FIELDS.map((field) => run[field]),
      runTime(run, Date.now()) / 1000,
      ...columns.map((column) => valueAt(run, column)),
    ]),
  ]);
}
