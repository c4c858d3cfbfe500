import { Argument, type Command } from 'commander';
import { WORKER_COMMANDS, type WorkerCommand } from '../../../shared/contracts/states.js';
import type { Worker } from '../../../shared/contracts/worker.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples } from '../flags.js';
import { ago } from '../job-display.js';
import { type Cell, printTable } from '../table.js';
import { note, print, printJson } from '../terminal.js';

const EFFECTS: Record<WorkerCommand, string> = {
  drain: 'hands its jobs off and exits',
  pause: 'hands its jobs off and stays idle',
  cordon: 'finishes its jobs and takes no more',
  resume: 'takes jobs again',
};

/** Its workers report no version. */
const FIRST_RELEASE = '0.1.0';

function rowOf(worker: Worker): Cell[] {
  const { gpus, state } = worker;
  const models = [...new Set(gpus.map(({ name }) => name))].join(', ');
  const skipped = gpus.filter((gpu) => gpu.skipped).map((gpu) => `GPU ${gpu.index}: ${gpu.skipped}`);
  return [
    worker.worker_id,
    { text: state, color: state === 'idle' ? 'green' : state === 'busy' ? 'cyan' : 'yellow' },
    `${worker.jobs.length}/${worker.slots}`,
    gpus.length > 0 ? `${gpus.length} x ${models}` : 'none',
    `${Math.round(worker.ram_gb)} GiB`,
    Object.entries(worker.labels)
      .map((pair) => pair.join('='))
      .join(','),
    worker.version ?? FIRST_RELEASE,
    ago(worker.last_heartbeat_at),
    [worker.guest && 'guest', worker.problem, ...skipped, worker.jobs.join(' ')].filter(Boolean).join('; '),
  ];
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
    async (action: WorkerCommand | 'ls' | undefined, ids: string[], flags: { json?: boolean }) => {
      const baton = clientOf(command);
      if (action && action !== 'ls') {
        if (ids.length === 0)
          throw new UserError(`Name the worker to ${action}. "baton workers" lists them.`);
        for (const id of ids) {
          await baton.commandWorker(id, action);
          if (!flags.json) print(`${id} ${EFFECTS[action]}.`);
        }
        return flags.json ? printJson({ worker_ids: ids }) : undefined;
      }
      const workers = await baton.workers();
      if (flags.json) printJson({ workers });
      else if (workers.length === 0) note('No worker is connected. Start one with: baton worker');
      else
        printTable(
          ['ID', 'STATE', 'JOBS', 'GPUS', 'RAM', 'LABELS', 'VERSION', 'SEEN', 'DETAIL'],
          workers.map(rowOf),
        );
    },
  );
  addExamples(
    command,
    ...Object.entries(EFFECTS).map(
      ([action, effect]) => `${`baton workers ${action} gpu-3`.padEnd(29)}# it ${effect}`,
    ),
  );
}
