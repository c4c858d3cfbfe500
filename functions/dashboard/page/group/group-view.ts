import type { Comparison, Run } from '../../../../shared/contracts/comparison.js';
import { columnsOf, type RunColumn, valueAt } from '../../../../shared/contracts/run-columns.js';
import { sortedBy } from '../../../../shared/runtime/values.js';
import { betterWhen, byImportance } from '../charts/main-metrics.js';
import { currentPlace, groupLink } from '../parts/navigation.js';

/** All that the user chooses on a group's page is in its address. */
type Choices = Partial<Record<'sort' | 'order' | 'metric' | 'axis' | 'scale' | 'runs', string | null>>;

export interface Sort {
  /** A column's label, `name` or `state`. */
  by: string;
  descending: boolean;
}

export interface Table {
  columns: RunColumn[];
  sort: Sort | undefined;
  sortedColumn: RunColumn | undefined;
  runs: Run[];
}

export function choose(choices: Choices): void {
  const { id = '', query } = currentPlace();
  location.replace(groupLink(id, { ...Object.fromEntries(query), ...choices }));
}

/** The best come first. Choosing the same column again turns the order round. */
export function sortBy(label: string, current: Sort | undefined): void {
  const descending = label === current?.by ? !current.descending : betterWhen(label) === 'higher';
  choose({ sort: label, order: descending ? 'desc' : 'asc' });
}

export function tickedIn(query: URLSearchParams): string[] {
  return query.get('runs')?.split(' ') ?? [];
}

export function toggleTick(jobId: string): void {
  const ticked = tickedIn(currentPlace().query);
  const runs = ticked.includes(jobId) ? ticked.filter((id) => id !== jobId) : [...ticked, jobId];
  choose({ runs: runs.join(' ') });
}

/** Unless the address says otherwise, runs are sorted by their main measure, if its name says what is better. */
function sortOf(columns: RunColumn[], query: URLSearchParams): Sort | undefined {
  const measures = columns.filter(({ kind, name }) => kind !== 'settings' && betterWhen(name));
  const asked = ['name', 'state', ...columns.map(({ label }) => label)].find(
    (label) => label === query.get('sort'),
  );
  const by = asked ?? byImportance(measures, ({ name }) => name)[0]?.label;
  if (by === undefined) return undefined;
  const order = asked && query.get('order');
  return { by, descending: order ? order === 'desc' : betterWhen(by) === 'higher' };
}

export function tableOf(comparison: Comparison, query: URLSearchParams): Table {
  const columns = columnsOf(comparison.columns);
  const sort = sortOf(columns, query);
  const sortedColumn = columns.find(({ label }) => label === sort?.by);
  const keyOf = (run: Run) => (sortedColumn ? valueAt(run, sortedColumn) : run[sort?.by as 'name' | 'state']);
  const runs = sort ? sortedBy(comparison.runs, keyOf, sort) : comparison.runs;
  return { columns, sort, sortedColumn, runs };
}
