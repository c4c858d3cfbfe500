// Describes the state of pools and their machines, for the API and for a job's waiting_reason.
import type { Machine } from '../../shared/contracts/pool.js';
import type { Needs } from '../../shared/contracts/submission.js';
import type { WorkerProfile } from '../../shared/contracts/worker.js';
import { plural } from '../../shared/runtime/units.js';
import { fewestNodes } from '../scheduling/node-counts.js';
import { requirementsOf } from '../scheduling/requirements.js';
import type { MachineState, PoolState, PoolsState } from '../state/pools/pools-state.js';
import { couldServe, profileOfOffer } from './offer.js';

export function stateOfMachine({
  retired_at,
  silent_since,
  ready_at,
  doubt,
}: MachineState): Machine['state'] {
  if (retired_at || doubt) return 'stopping';
  if (silent_since) return 'lost';
  return ready_at ? 'running' : 'starting';
}

export function machinesOf(pool: PoolState, { machines }: PoolsState): MachineState[] {
  return machines.filter((machine) => machine.pool === pool.name);
}

function unmetBy(needs: Needs, profile: WorkerProfile): string | undefined {
  return requirementsOf(needs).find(({ metBy }) => !metBy(profile))?.wanted;
}

function shortfallOf({ offers, sample }: PoolState): string | undefined {
  const { gpus, vram_gb, ram_gb, disk_gb, labels, mounts } = offers;
  const whole = { gpus, vram_gb, ram_gb: ram_gb ?? 0, disk_gb: disk_gb ?? 0, labels, paths: mounts };
  const unmet = sample && unmetBy(whole, sample.profile);
  return unmet && `it offers ${unmet}, which its last machine did not have`;
}

function commandProblems(pool: PoolState, machines: MachineState[]): string[] {
  const stuck = machines.find(({ stop_problem }) => stop_problem);
  const ofStop = stuck && `${stuck.worker_id}: ${stuck.stop_problem}`;
  return [pool.failure?.problem, pool.list_problem, ofStop].flatMap((each) => each ?? []);
}

/** One line or more for each thing that is wrong. */
export function problemOf(pool: PoolState, machines: MachineState[]): string | null {
  return [...commandProblems(pool, machines), shortfallOf(pool)].filter(Boolean).join('\n') || null;
}

function describe(needs: Needs, pool: PoolState, machines: MachineState[]): string | undefined {
  const { sample, max } = pool;
  if (fewestNodes(needs) > max) return `can never run it, with a max of ${plural(max, 'machine')}`;
  const unmet = sample && unmetBy(needs, sample.profile);
  if (unmet) return `starts none for it, since its last machine did not meet the need for ${unmet}`;
  const starting = machines.filter((machine) => stateOfMachine(machine) === 'starting').length;
  const problems = commandProblems(pool, machines).join('\n');
  const parts = [
    starting > 0 && `is starting ${plural(starting, 'machine')}`,
    starting === 0 &&
      machines.length + fewestNodes(needs) > max &&
      `has ${machines.length} of its max of ${max}`,
    problems && `has a problem (${problems.replaceAll('\n', ' / ')})`,
  ];
  return parts.filter(Boolean).join(' and ') || undefined;
}

/** What the pools that offer enough are doing for such a job. If there are none, `lack` says so. */
export function explainPools(needs: Needs, state: PoolsState): { lack?: string; words: string[] } {
  const promised = new Map(state.pools.map((pool) => [pool, profileOfOffer(pool.name, pool.offers)]));
  const offering = [...promised].flatMap(([pool, profile]) => (couldServe(needs, profile) ? pool : []));
  if (offering.length === 0) {
    const unmet = requirementsOf(needs).find(({ metBy }) => ![...promised.values()].some(metBy));
    return { lack: `no pool offers ${unmet?.wanted ?? 'all that it needs'}`, words: [] };
  }
  const words = offering.flatMap((pool) => {
    const doing = describe(needs, pool, machinesOf(pool, state));
    return doing ? `the pool ${pool.name} ${doing}` : [];
  });
  return { words };
}
