import { Argument, type Command } from 'commander';
import type { Baton } from '../../../shared/client/baton.js';
import { nullOnStatus } from '../../../shared/client/errors.js';
import type { Machine, Pool } from '../../../shared/contracts/pool.js';
import {
  describeOffer,
  describeRetry,
  machinesIn,
  problemLines,
} from '../../../shared/contracts/pool-words.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples } from '../flags.js';
import { ago } from '../job-display.js';
import { type Cell, printTable } from '../table.js';
import { type Color, note, paint, print, printJson } from '../terminal.js';

const COLORS: Record<Machine['state'], Color> = {
  starting: 'yellow',
  running: 'green',
  lost: 'red',
  stopping: 'dim',
};

function printCounts(pools: Pool[]): void {
  // Lost and stopping machines are rare, so they get a column only while there are some.
  const rare = (pool: Pool, state: Machine['state']): Cell =>
    pools.some((each) => machinesIn(each, state).length > 0) ? String(machinesIn(pool, state).length) : null;
  printTable(
    ['POOL', 'WANTED', 'STARTING', 'RUNNING', 'LOST', 'STOPPING', 'MIN', 'MAX', 'OFFER'],
    pools.map((pool) => [
      { text: pool.name, color: pool.problem ? 'red' : undefined },
      ...[pool.wanted, pool.starting, pool.running].map(String),
      rare(pool, 'lost'),
      rare(pool, 'stopping'),
      ...[pool.min, pool.max].map(String),
      describeOffer(pool.offers).join(', '),
    ]),
    { whole: true },
  );
}

function printMachines(pools: Pool[]): void {
  const rows = pools.flatMap(({ name, machines }) =>
    machines.map(({ worker_id, state, launched_at }) => [
      worker_id,
      name,
      { text: state, color: COLORS[state] },
      ago(launched_at),
    ]),
  );
  print('');
  if (rows.length > 0) printTable(['MACHINE', 'POOL', 'STATE', 'LAUNCHED'], rows);
  else print('No machines.');
}

function printProblem(pool: Pool): void {
  const [first, ...rest] = problemLines(pool);
  if (first === undefined) return;
  const lines = [`${paint('red', `${pool.name}:`)} ${first}`, ...rest.map((line) => `  ${line}`)];
  const retry = describeRetry(pool, Date.now());
  print(['', ...lines, ...(retry ? [`  ${paint('dim', retry)}`] : [])].join('\n'));
}

async function list(baton: Baton, { json, machines }: { json?: boolean; machines?: boolean }): Promise<void> {
  const pools = await baton.pools().catch(nullOnStatus(404));
  if (!pools) throw new UserError(`The Baton at ${baton.url} is too old to have pools. Upgrade it.`);
  if (json) return printJson({ pools });
  if (pools.length === 0)
    return note('No pools. To get machines on demand, set BATON_POOLS_FILE for "baton up" or "baton serve".');
  printCounts(pools);
  if (machines) printMachines(pools);
  for (const pool of pools) printProblem(pool);
}

export function define(command: Command): void {
  command
    .addArgument(new Argument('[action]', 'what to do (default: list them)').choices(['ls']))
    .option('--machines', 'also list each machine')
    .option('--json', 'print JSON');
  addApiFlags(command).action(() => list(clientOf(command), command.opts()));
  addExamples(command, 'baton pools', 'baton pools --machines');
}
