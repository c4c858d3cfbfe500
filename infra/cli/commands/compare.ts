import type { Command } from 'commander';
import { wholeNumber } from '../../../shared/config/value-kinds.js';
import type { Comparison, Run } from '../../../shared/contracts/comparison.js';
import { columnsOf, type RunColumn, runsAsCsv, valueAt } from '../../../shared/contracts/run-columns.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { plural } from '../../../shared/runtime/units.js';
import { sortedBy } from '../../../shared/runtime/values.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples, parsedAs, repeated } from '../flags.js';
import { addOwnerFlag, checkGroupFlags, findGroup } from '../group-lookup.js';
import {
  addTableFlags,
  findColumn,
  printRunTable,
  runFieldCalled,
  type TableFlags,
  withFinalMetrics,
} from '../run-table.js';
import { note, printJson } from '../terminal.js';

interface Flags extends TableFlags {
  columns?: string[];
  limit?: number;
  owner?: string;
}

async function chooseColumns(typed: string[], columns: RunColumn[]): Promise<RunColumn[]> {
  const names = typed.flatMap((text) =>
    columns.some(({ label }) => label === text) ? text : text.split(','),
  );
  const wanted = names.map((name) => name.trim()).filter((name) => name && !runFieldCalled(name));
  const named = await Promise.all(wanted.map((name) => findColumn('--columns', name, columns)));
  const isSetting = ({ kind }: RunColumn): boolean => kind === 'settings';
  return named.some(isSetting) ? named : [...columns.filter(isSetting), ...named];
}

function inOrder(runs: Run[], { sort, reverse }: Flags, column: RunColumn | undefined): Run[] {
  const field = runFieldCalled(sort);
  if (column) return sortedBy(runs, (run) => valueAt(run, column), { descending: reverse });
  if (field) return sortedBy(runs, (run) => run[field], { descending: reverse });
  return reverse ? runs.toReversed() : runs;
}

function withOnly(comparison: Comparison, chosen: RunColumn[]): Comparison {
  const namesOf = (wanted: RunColumn['kind']): string[] =>
    chosen.filter(({ kind }) => kind === wanted).map(({ name }) => name);
  const columns = { settings: namesOf('settings'), metrics: namesOf('metrics'), results: namesOf('results') };
  const only = <T>(values: Record<string, T>, names: string[]): Record<string, T> =>
    Object.fromEntries(Object.entries(values).filter(([name]) => names.includes(name)));
  const runs = comparison.runs.map((run) => ({
    ...run,
    settings: only(run.settings, columns.settings),
    metrics: only(run.metrics, columns.metrics),
    results: only(run.results, columns.results),
  }));
  return { ...comparison, columns, runs };
}

async function show(comparison: Comparison, flags: Flags): Promise<void> {
  const { sort, limit, csv, json } = flags;
  const columns = columnsOf(comparison.columns);
  const column =
    sort === undefined || runFieldCalled(sort) ? undefined : await findColumn('--sort', sort, columns);
  const named = flags.columns && (await chooseColumns(flags.columns, columns));
  const chosen = named && [...new Set([...named, ...(column ? [column] : [])])];
  const runs = inOrder(comparison.runs, flags, column).slice(0, limit);

  if (json) printJson(chosen ? withOnly({ ...comparison, runs }, chosen) : { ...comparison, runs });
  else if (csv) process.stdout.write(runsAsCsv(runs, chosen ?? columns));
  else printRunTable({ runs, columns, chosen, sortedBy: column });
}

export function define(command: Command): void {
  command.argument('<group>', "a group's name, such as the one that a sweep prints");
  addTableFlags(command, 'a setting, a metric or a value of the result')
    .option(
      '--columns <names>',
      'show only these columns, with commas between; all settings are shown unless you name one',
      repeated,
    )
    .option('-n, --limit <n>', 'only the first so many', parsedAs('--limit', wholeNumber(1)));
  addApiFlags(addOwnerFlag(command)).action(async (group: string, flags: Flags) => {
    if (group === '') throw new UserError("The group's name is empty.");
    checkGroupFlags([], { group, owner: flags.owner });
    const { handle } = await findGroup(clientOf(command), group, flags.owner);
    const comparison = await withFinalMetrics(
      () => handle.runs(),
      ({ unread_lines }) => unread_lines,
    );
    await show(comparison, flags);
    for (const warning of comparison.warnings) note(`warning: ${warning}`, 'yellow');
    if (comparison.left_out > 0)
      note(
        `warning: This leaves out ${plural(comparison.left_out, 'older job')}. "baton ls --sort" takes all.`,
        'yellow',
      );
  });
  addExamples(
    command,
    'baton compare lr-sweep --sort val_loss',
    'baton compare lr-sweep --sort accuracy --reverse -n 5 --columns loss',
    'baton compare lr-sweep --csv > runs.csv',
  );
}
