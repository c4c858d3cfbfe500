import { setImmediate as nextTurn } from 'node:timers/promises';
import { numberIn, type Value } from '../../shared/runtime/values.js';
import { type Setting, SOURCES, type Source } from './job-settings.js';

/** One setting's values, by the run's place in the list. */
export interface SettingColumn {
  name: string;
  values: Map<number, Value>;
}

interface Column extends SettingColumn {
  source: Source;
  /** Its values as they were typed, before variables were filled in. */
  typed: Set<Value>;
}

const MOST_GATHERED = 5000;
// Merging compares each pair of columns.
const MOST_MERGED = 400;
const SETTINGS_PER_TURN = 10_000;

async function gather(jobs: AsyncIterable<Setting[]>): Promise<{ all: Column[]; runs: number }> {
  const columns = new Map<string, Column>();
  let [runs, seen] = [0, 0];
  for await (const settings of jobs) {
    for (const { source, name, value, typed } of settings) {
      if (++seen % SETTINGS_PER_TURN === 0) await nextTurn();
      const key = `${source} ${name}`;
      if (columns.size >= MOST_GATHERED && !columns.has(key)) continue;
      const column = columns.get(key) ?? { source, name, values: new Map(), typed: new Set() };
      columns.set(key, column);
      column.values.set(runs, value);
      column.typed.add(typed ?? value);
    }
    runs++;
  }
  const all = [...columns.values()].sort((a, b) => SOURCES.indexOf(a.source) - SOURCES.indexOf(b.source));
  return { all, runs };
}

/** The config has 0.001, true and [1,2] where a variable has "1e-3", "True" and "[1, 2]". */
function meaningOf(value: Value | undefined): string {
  return String(numberIn(value) ?? value)
    .replaceAll(' ', '')
    .toLowerCase();
}

/** Whether `short` may stand for `long`, as lr does for LR, optim.lr and learning-rate. */
function standsFor(short: string, long: string): boolean {
  const wordsOf = (name: string): string[] => name.toLowerCase().match(/[\p{L}\d]+/gu) ?? [name];
  const [few, many] = [wordsOf(short), wordsOf(long)];
  const initials = many.map((word) => word[0]).join('');
  return `_${many.join('_')}`.endsWith(`_${few.join('_')}`) || (many.length > 1 && initials === few[0]);
}

function plainName({ name }: Column): string {
  return name.toLowerCase().replace(/[-._]/g, '');
}

/** Equal values alone are not enough: a seed and a fold may both count from 1. */
function isSameSetting(a: Column, b: Column): boolean {
  if (a.source === b.source && a.source !== 'arg') return false;
  const agreeWhereBothAreSet = (): boolean =>
    [...b.values].every(
      ([run, value]) => !a.values.has(run) || meaningOf(a.values.get(run)) === meaningOf(value),
    );
  if (plainName(a) === plainName(b)) return agreeWhereBothAreSet();
  if (a.source === b.source || !(standsFor(a.name, b.name) || standsFor(b.name, a.name))) return false;
  return [...b.values.keys()].every((run) => a.values.has(run)) && agreeWhereBothAreSet();
}

async function merged(columns: Column[]): Promise<Column[]> {
  const kept: Column[] = [];
  for (const column of columns.slice(0, MOST_MERGED)) {
    const same = kept.find((each) => isSameSetting(each, column));
    if (same) same.values = new Map([...column.values, ...same.values]);
    else kept.push(column);
    await nextTurn();
  }
  return [...kept, ...columns.slice(MOST_MERGED)];
}

function switchOffWhereMissing({ source, values }: Column, runs: number): void {
  if (source !== 'arg' || [...values.values()].some((value) => value !== true)) return;
  for (let run = 0; run < runs; run++) values.set(run, values.has(run));
}

/** How many kinds of run these columns tell apart. */
function kindsOfRun(columns: Column[], runs: number): number {
  const kindOf = (run: number): string => JSON.stringify(columns.map(({ values }) => values.get(run)));
  return new Set(Array.from({ length: runs }, (_, run) => kindOf(run))).size;
}

function withUniqueNames(columns: Column[]): SettingColumn[] {
  const taken = new Set<string>();
  return columns.map(({ source, name: plain, values }) => {
    let name = plain;
    while (taken.has(name)) name = `${source}.${name}`;
    taken.add(name);
    return { name, values };
  });
}

/** A column for each setting that is not the same in all runs. One that was given in several places has one column. */
export async function differingSettings(jobs: AsyncIterable<Setting[]>): Promise<SettingColumn[]> {
  const { all, runs } = await gather(jobs);
  const differs = ({ values }: Column): boolean => values.size < runs || new Set(values.values()).size > 1;
  // `--out runs/${lr}` differs only because lr does.
  const typedApart = all.filter(({ values, typed }) => values.size < runs || typed.size > 1);
  const columns = (await merged(typedApart.filter(({ source }) => source !== 'whole'))).filter(differs);
  for (const column of columns) switchOffWhereMissing(column, runs);
  for (const whole of typedApart.filter(({ source }) => source === 'whole')) {
    const shown = columns.slice(0, MOST_MERGED);
    if (kindsOfRun([...shown, whole], runs) > kindsOfRun(shown, runs)) columns.push(whole);
  }
  return withUniqueNames(columns);
}
