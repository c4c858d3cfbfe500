import { Argument, type Command } from 'commander';
import type { Baton } from '../../../shared/client/baton.js';
import { WORKER_COMMANDS, type WorkerCommand } from '../../../shared/contracts/states.js';
import type { JobActivity, LostWorker, Worker, WorkerList } from '../../../shared/contracts/worker.js';
import {
  describeGpus,
  describeLabels,
  describeStake,
  partOf,
  shownState,
} from '../../../shared/contracts/worker-words.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples } from '../flags.js';
import { ago } from '../job-display.js';
import { type Cell, printTable } from '../table.js';
import { type Color, note, print, printJson } from '../terminal.js';

const EFFECTS: Record<WorkerCommand, string> = {
  drain: 'hands its jobs off and exits',
  pause: 'hands its jobs off and stays idle',
  cordon: 'finishes its jobs and takes no more',
  resume: 'takes jobs again',
};

/** Its workers report no version. */
const FIRST_RELEASE = '0.1.0';

const COLORS: Record<string, Color> = { idle: 'green', busy: 'cyan', unavailable: 'dim', lost: 'red' };

function jobsOn({ worker_id, jobs }: Worker, activity: JobActivity[]): string {
  const described = jobs.map((id) => {
    const job = activity.find((each) => each.job_id === id && each.worker_id === worker_id);
    const silence = job?.silent && job.last_output_at && `silent, last output ${ago(job.last_output_at)}`;
    const remarks = [job && partOf(job), silence].filter(Boolean);
    return remarks.length > 0 ? `${id} (${remarks.join(', ')})` : id;
  });
  return described.join(' ');
}

function rowOf(worker: Worker | LostWorker, activity: JobActivity[]): Cell[] {
  const isLive = 'state' in worker;
  const state = isLive ? shownState(worker) : 'lost';
  const skipped = worker.gpus.filter((gpu) => gpu.skipped).map((gpu) => `GPU ${gpu.index}: ${gpu.skipped}`);
  const details = isLive ? [worker.problem, ...skipped, jobsOn(worker, activity)] : [];
  return [
    worker.worker_id,
    { text: state, color: COLORS[state] ?? 'yellow' },
    worker.pool ?? null,
    isLive ? `${worker.jobs.length}/${worker.slots}` : null,
    describeGpus(worker.gpus) ?? 'none',
    `${Math.round(worker.ram_gb)} GiB`,
    describeLabels(worker.labels).join(','),
    worker.address ?? null,
    worker.version ?? FIRST_RELEASE,
    ago(worker.last_heartbeat_at),
    [worker.guest && 'guest', ...details].filter(Boolean).join('; '),
  ];
}

/** An earlier server gives only the live workers. */
async function readFleet({ connection }: Baton): Promise<Required<WorkerList>> {
  const query = { lost: true, activity: true };
  return { lost: [], activity: [], ...(await connection.call<WorkerList>('GET', '/workers', { query })) };
}

async function list(baton: Baton, json?: boolean): Promise<void> {
  const { workers, lost, activity } = await readFleet(baton);
  if (json) return printJson({ workers, lost, activity });
  if (workers.length + lost.length > 0)
    printTable(
      ['ID', 'STATE', 'POOL', 'JOBS', 'GPUS', 'RAM', 'LABELS', 'ADDRESS', 'VERSION', 'SEEN', 'DETAIL'],
      [...workers, ...lost].map((worker) => rowOf(worker, activity)),
    );
  if (workers.length > 0) return;
  // Only a hint, which an earlier server or a worker's token cannot give.
  const pools = await baton.pools().catch(() => []);
  note(
    `No worker is connected. ${pools.length > 0 ? 'Pools start them on demand: baton pools' : 'Start one with: baton worker'}`,
  );
}

async function steer(baton: Baton, action: WorkerCommand, ids: string[], json?: boolean): Promise<void> {
  if (ids.length === 0) throw new UserError(`Name the worker to ${action}. "baton workers" lists them.`);
  const activity = action === 'pause' && !json ? (await readFleet(baton)).activity : [];
  for (const id of ids) {
    await baton.commandWorker(id, action);
    if (!json) print(`${id} ${EFFECTS[action]}.`);
    const atStake = activity.filter((job) => job.worker_id === id && job.unsaved_seconds > 0);
    if (atStake.length > 0)
      note(
        `${describeStake(atStake)} "baton workers resume ${id}" keeps a script that is not yet being stopped.`,
        'yellow',
      );
  }
  if (json) printJson({ worker_ids: ids });
}

export function define(command: Command): void {
  command
    .addArgument(
      new Argument('[action]', 'what to do (default: list them)').choices([
        'ls',
        ...Object.keys(WORKER_COMMANDS),
      ]),
    )
    .argument('[ids...]', 'the workers to do it to')
    .option('--json', 'print JSON');
  addApiFlags(command).action(
    (action: WorkerCommand | 'ls' | undefined, ids: string[], { json }: { json?: boolean }) =>
      action && action !== 'ls' ? steer(clientOf(command), action, ids, json) : list(clientOf(command), json),
  );
  addExamples(
    command,
    ...Object.entries(EFFECTS).map(
      ([action, effect]) => `${`baton workers ${action} gpu-3`.padEnd(29)}# it ${effect}`,
    ),
  );
}
