import type { Command } from 'commander';
import { PortForward } from '../../../shared/client/port-forward.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples, nodeOption } from '../flags.js';
import { exitStatusOf } from '../job-display.js';
import { findJob, JOB_ARGUMENT } from '../job-lookup.js';
import { note, print } from '../terminal.js';

interface Flags {
  node?: number;
  json?: boolean;
}

const HIGHEST_PORT = 65_535;

function portsOf(typed: string): { local: number; port: number } {
  const [, first, second] = /^(?:(\d+):)?(\d+)$/.exec(typed) ?? [];
  const [local, port] = [Number(first ?? second), Number(second)];
  if (port >= 1 && port <= HIGHEST_PORT && local <= HIGHEST_PORT) return { local, port };
  throw new UserError(
    `The port must be PORT or LOCAL:PORT, such as 6006, 7000:6006 or 0:6006, not ${JSON.stringify(typed)}.`,
  );
}

/** Says each problem once, however many connections have it, until one gets through. */
function problemNoter(): (problem: string | null) => void {
  let last: string | null = null;
  return (problem) => {
    if (problem !== last) note(problem ?? 'Connections reach the job.', problem ? 'yellow' : 'dim');
    last = problem;
  };
}

export function define(command: Command): void {
  command
    .argument('<job>', JOB_ARGUMENT)
    .argument('<port>', "the job's port; or LOCAL:PORT for another one here, where 0 means any")
    .addOption(nodeOption())
    .option('--json', 'print the address as a line of JSON');
  addApiFlags(command).action(async (typed: string, ports: string, { node, json }: Flags) => {
    const { local, port } = portsOf(ports);
    const baton = clientOf(command);
    const job = await findJob(baton, typed);
    const forward = new PortForward(baton.connection, {
      jobId: job.id,
      node,
      port,
      onProblem: problemNoter(),
    });
    // A queued job may be between two workers, and is followed like any that moves.
    if ((await job.status()).state === 'QUEUED')
      note(`Job ${job.id} is QUEUED. New connections wait.`, 'yellow');
    else await forward.check();
    const { address, port: local_port } = await forward.listen(local);
    const onNode = node === undefined ? '' : ` on node ${node}`;
    if (json) print(JSON.stringify({ job_id: job.id, port, address, local_port }));
    else print(`Forwarding ${address}:${local_port} to port ${port}${onNode} of job ${job.id}`);

    const ended = await job.wait().finally(() => forward.close());
    note(`Job ${job.id} is ${ended.state}.`);
    process.exitCode = exitStatusOf([ended]);
  });
  addExamples(command, 'baton forward k3f9 6006', 'baton forward k3f9 0:8000 --json');
}
