// A flag beats the variable by which Baton tells torchrun of the other nodes. With the wrong one, each node trains
// alone, or all wait for a rendezvous that never fills, and nothing says so.
import type { JobSpec } from '../../../../shared/contracts/submission.js';
import { badRequest, quoted } from '../../../api-error.js';
import { launchesIn } from './find-launches.js';
import { type Option, type Options, optionsOf } from './read-options.js';

type Job = Pick<JobSpec, 'command' | 'env' | 'nodes' | 'min_nodes'>;
type Fault = [option: Option, why: string];

const OWN_MACHINE = /^(localhost|127\.[\d.]+|0\.0\.0\.0|\[?::1?\]?|)$/i;
/** Baton's own values win over the rest of torchrun's variables in `env`. */
const LEFT_TO_ENV = /^PET_(STANDALONE|RDZV_)/;

const ALONE = 'makes each node a run of its own';
const FIXED_HOST = 'names a fixed host, though node 0 is chosen anew for each attempt';

function isLiteral(text: string): boolean {
  return !/[$`]/.test(text);
}

function faultOfSize(nnodes: Option | undefined, isStatic: boolean, job: Job): Fault | undefined {
  const [, least, most = least] = /^(\d+)(?::(\d+))?$/.exec(nnodes?.value.trim() ?? '') ?? [];
  if (!nnodes || !least) return undefined;
  // A static rendezvous waits for the larger number.
  const fewestJoined = Number(isStatic ? most : least);
  if (fewestJoined <= (job.min_nodes ?? job.nodes) && job.nodes <= Number(most)) return undefined;
  return [nnodes, Number(most) === 1 ? ALONE : 'is not the number that every attempt has'];
}

function faultOfHost(option: Option | undefined, host: string, isStatic: boolean): Fault | undefined {
  if (!option || !isLiteral(host)) return undefined;
  if (OWN_MACHINE.test(host)) return [option, 'has each node look for the others on itself'];
  // With c10d, whichever node has that name is the host.
  return isStatic ? [option, FIXED_HOST] : undefined;
}

function faultsOf(options: Options, job: Job): Fault[] {
  const { standalone, nnodes, 'node-rank': rank, 'master-addr': master, 'rdzv-backend': backend } = options;
  const endpoint = options['rdzv-endpoint']?.value ? options['rdzv-endpoint'] : undefined;
  const [isStatic, isC10d] = [(backend?.value ?? 'static') === 'static', backend?.value === 'c10d'];
  const host = endpoint?.value.replace(/(?<!:):[^:\]]*$/, '') ?? '';
  const faults: (Fault | false | undefined)[] = [
    standalone && [standalone, ALONE],
    faultOfSize(nnodes, isStatic, job),
    isStatic && rank && isLiteral(rank.value) && [rank, 'gives every node the same rank'],
    isStatic && !endpoint && faultOfHost(master, master?.value ?? '', true),
    (isStatic || isC10d) && faultOfHost(endpoint, host, isStatic),
  ];
  // Without an endpoint, c10d meets on localhost.
  if (backend && isC10d && (!endpoint || faults.at(-1)))
    faults.push([backend, 'does not use the address that Baton gives']);
  return faults.filter((fault) => Array.isArray(fault));
}

/** Refuses a job on several nodes whose torchrun would not join them into one run. */
export function checkTorchrun(job: Job): void {
  const { command, env, nodes, min_nodes } = job;
  if (nodes === 1 || !command) return;
  const ofEnv = Object.entries(env).flatMap((pair) => (LEFT_TO_ENV.test(pair[0]) ? pair.join('=') : []));
  for (const { assignments, words } of launchesIn(command)) {
    const faults = faultsOf(optionsOf({ assignments: [...ofEnv, ...assignments], words }), job);
    if (faults.length === 0) continue;
    const size = min_nodes && min_nodes < nodes ? `${min_nodes} to ${nodes}` : nodes;
    const reasons = faults.map(([{ typed }, why]) => `${quoted(typed)} ${why}`).join(', and ');
    throw badRequest(
      `command runs on ${size} nodes, but torchrun's ${reasons}. Remove ${faults.length > 1 ? 'them' : 'it'}: Baton tells torchrun the number of nodes, each one's rank and where they meet.`,
    );
  }
}
