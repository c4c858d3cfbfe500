import { type Command, Option } from 'commander';
import type { Run } from '../../shared/contracts/comparison.js';
import { fullNameOf, RUN_FIELDS, type RunColumn, shownValue } from '../../shared/contracts/run-columns.js';
import { UserError } from '../../shared/runtime/errors.js';
import { plural } from '../../shared/runtime/units.js';
import { pause } from '../../shared/runtime/waiting.js';
import { type Cell, printWideTable } from './table.js';
import { note, STATE_COLORS } from './terminal.js';

export interface TableFlags {
  sort?: string;
  reverse?: boolean;
  csv?: boolean;
  json?: boolean;
}

const MOST_NAMES_LISTED = 40;
const LONGEST_RESULT_TEXT = 32;
const METRICS_PATIENCE_MS = 15_000;
const ASK_AGAIN_MS = 250;

export function addTableFlags(command: Command, sortedBy: string): Command {
  return command
    .option('--sort <name>', `by ${sortedBy}, lowest first`)
    .option('-r, --reverse', 'in the opposite order; jobs without the value stay last')
    .addOption(new Option('--csv', 'print CSV').conflicts('json'))
    .option('--json', 'print JSON');
}

/** Asks again while the server still reads the logs of ended jobs, as after an upgrade. */
export async function withFinalMetrics<T>(
  read: () => Promise<T>,
  unreadIn: (answer: T) => number,
): Promise<T> {
  const giveUpAt = performance.now() + METRICS_PATIENCE_MS;
  let answer = await read();
  while (unreadIn(answer) > 0 && performance.now() < giveUpAt) {
    await pause(ASK_AGAIN_MS);
    answer = await read();
  }
  const unread = unreadIn(answer);
  if (unread > 0)
    note(
      `warning: Some metrics are not final: the server has ${plural(unread, 'log line')} left to read.`,
      'yellow',
    );
  return answer;
}

async function unknownColumn(flag: string, typed: string, columns: RunColumn[]): Promise<UserError> {
  const problem = `${flag}: these jobs have no ${JSON.stringify(typed)}.`;
  if (columns.length === 0) return new UserError(`${problem} They have no metrics or results so far.`);
  const { suggestion } = await import('../../shared/runtime/suggestion.js');
  const labels = columns.map(({ label }) => label);
  const more = labels.length > MOST_NAMES_LISTED ? `, and ${labels.length - MOST_NAMES_LISTED} more` : '';
  const listed = labels.slice(0, MOST_NAMES_LISTED).join(', ');
  return new UserError(`${problem}${suggestion(typed, labels)} They have: ${listed}${more}`);
}

/** By its heading or its full name. Case and the kind of separator matter only where they tell columns apart. */
export async function findColumn(flag: string, typed: string, columns: RunColumn[]): Promise<RunColumn> {
  const loosely = (name: string): string => name.toLowerCase().replace(/[-./ ]/g, '_');
  const alike = columns.filter(({ label }) => loosely(label) === loosely(typed));
  const found =
    columns.find(({ label }) => label === typed) ??
    columns.find((column) => fullNameOf(column) === typed) ??
    (alike.length === 1 ? alike[0] : undefined);
  if (!found) throw await unknownColumn(flag, typed, columns);
  return found;
}

export function runFieldCalled(name: string | undefined): (typeof RUN_FIELDS)[number] | undefined {
  return RUN_FIELDS.find((field) => field === name);
}

/** A sweep's names only repeat its settings. */
function namesSayMore(runs: Run[], columns: RunColumn[]): boolean {
  const settings = columns.filter(({ kind }) => kind === 'settings');
  const keys = new Set(settings.flatMap(({ name }) => [name, name.split('.').at(-1)]));
  const stemOf = (name: string): string => {
    const words = name.split(' ');
    const first = words.findIndex((word) => word.includes('=') && keys.has(word.split('=')[0]));
    return first < 0 ? name : words.slice(0, first).join(' ');
  };
  return new Set(runs.map(({ name }) => stemOf(name ?? ''))).size > 1;
}

interface RunTable {
  runs: Run[];
  /** All that the runs have. */
  columns: RunColumn[];
  /** Those that were asked for. Even a long text in a result is then shown whole. */
  chosen: RunColumn[] | undefined;
  sortedBy: RunColumn | undefined;
}

export function printRunTable({ runs, columns, chosen, sortedBy }: RunTable): void {
  // What the runs are sorted by comes first, so that it is never in a later part of the table.
  const shown = [...new Set([...(sortedBy ? [sortedBy] : []), ...(chosen ?? columns)])];
  const cellOf = (run: Run, column: RunColumn): Cell => {
    const text = shownValue(run, column);
    const isCut = !chosen && column.kind === 'results' && text.length > LONGEST_RESULT_TEXT;
    return isCut ? `${text.slice(0, LONGEST_RESULT_TEXT - 1)}…` : text;
  };
  const hasNames = namesSayMore(runs, columns);
  printWideTable(
    ['ID', 'NAME', 'STATE', ...shown.map(({ label }) => label)],
    runs.map((run) => [
      run.job_id,
      hasNames ? run.name : null,
      { text: run.state, color: STATE_COLORS[run.state] },
      ...shown.map((column) => cellOf(run, column) || '-'),
    ]),
  );
}
