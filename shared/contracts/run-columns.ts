// The table of runs, as the dashboard and the command line both show it. No zod here: client commands must start quickly.
import { toCsv } from '../runtime/csv.js';
import { formatNumber, type Value } from '../runtime/values.js';
import type { Comparison, Run } from './comparison.js';
import type { Job } from './job.js';
import { hasEnded } from './states.js';

export interface RunColumn {
  kind: keyof Comparison['columns'];
  name: string;
  /** Its name, or its full name if an earlier column has that. No two columns have the same. */
  label: string;
}

/** What every run has, before its other columns. */
export const RUN_FIELDS = ['job_id', 'name', 'state'] as const;

const PREFIXES = { metrics: 'metric', results: 'result', settings: 'setting' } as const;
const MOST_NESTED = 8;

/** Such as `result.loss`. */
export function fullNameOf({ kind, name }: Omit<RunColumn, 'label'>): string {
  return `${PREFIXES[kind]}.${name}`;
}

/** Settings, then metrics, then results. `fields` are the labels that the table has besides. */
export function columnsOf(names: Comparison['columns'], fields: readonly string[] = RUN_FIELDS): RunColumn[] {
  const taken = new Set(fields);
  return (['settings', 'metrics', 'results'] as const).flatMap((kind) =>
    names[kind].map((name) => {
      let label = name;
      while (taken.has(label)) label = fullNameOf({ kind, name: label });
      taken.add(label);
      return { kind, name, label };
    }),
  );
}

/** Undefined if the run has none. A metric that was not finite is NaN. */
export function valueAt(run: Run, { kind, name }: RunColumn): Value | undefined {
  if (!Object.hasOwn(run[kind], name)) return undefined;
  return kind === 'metrics' ? (run[kind][name] ?? Number.NaN) : run[kind][name];
}

/** What was measured is rounded, and what was set is not. */
export function shownValue(run: Run, column: RunColumn): string {
  const value = valueAt(run, column);
  if (typeof value === 'number' && column.kind !== 'settings') return formatNumber(value);
  return value === undefined ? '' : String(value);
}

export function runsAsCsv(runs: Run[], columns: RunColumn[]): string {
  return toCsv([
    [...RUN_FIELDS, ...columns.map(({ label }) => label)],
    ...runs.map((run) => [
      ...RUN_FIELDS.map((field) => run[field]),
      ...columns.map((column) => valueAt(run, column)),
    ]),
  ]);
}

/** While there are any, the metrics of a job that has ended may not be its last. */
export function unreadOfEnded(jobs: Pick<Job, 'state' | 'unread_lines'>[]): number {
  return jobs.reduce((sum, { state, unread_lines }) => sum + (hasEnded(state) ? (unread_lines ?? 0) : 0), 0);
}

function isMapping(json: unknown): json is Record<string, unknown> {
  return typeof json === 'object' && json !== null && !Array.isArray(json);
}

function asValue(json: unknown): Value {
  return typeof json === 'object' && json !== null ? JSON.stringify(json) : (json as Value);
}

/** The values in some JSON, outer ones first, with dots between nested names. A list is one value, as text. */
export function* valuesIn(json: unknown, nameOfWhole: string): Generator<[string, Value]> {
  if (!isMapping(json)) {
    if (json !== null && json !== undefined) yield [nameOfWhole, asValue(json)];
    return;
  }
  const mappings = [{ prefix: '', mapping: json, depth: 1 }];
  for (const { prefix, mapping, depth } of mappings) {
    for (const key of Object.keys(mapping)) {
      const inner = mapping[key];
      if (isMapping(inner) && depth < MOST_NESTED)
        mappings.push({ prefix: `${prefix}${key}.`, mapping: inner, depth: depth + 1 });
      else yield [prefix + key, asValue(inner)];
    }
  }
}
