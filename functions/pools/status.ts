// How pools stand, in words.
import type { Machine } from '../../shared/contracts/pool.js';
import type { Needs } from '../../shared/contracts/submission.js';
import type { WorkerProfile } from '../../shared/contracts/worker.js';
import { plural } from '../../shared/runtime/units.js';
import { fewestNodes } from '../scheduling/node-counts.js';
import { requirementsOf } from '../scheduling/requirements.js';
import type { MachineState, PoolState, PoolsState } from '../state/pools/pools-state.js';
import { couldServe, profileOfOffer, suitsPool } from './offer.js';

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

/** One line or more for each command that is failing. */
export function problemOf(pool: PoolState, machines: MachineState[]): string | null {
  const stuck = machines.find(({ stop_problem }) => stop_problem);
  const problems = [
    pool.failure?.problem,
    pool.list_problem,
    stuck && `${stuck.worker_id}: ${stuck.stop_problem}`,
  ];
  return problems.filter(Boolean).join('\n') || null;
}

function unmetBy(needs: Needs, profile: WorkerProfile): string {
  return requirementsOf(needs).find(({ metBy }) => !metBy(profile))?.wanted ?? 'what it needs';
}

function describe(needs: Needs, pool: PoolState, machines: MachineState[]): string | undefined {
  const { sample, max } = pool;
  if (fewestNodes(needs) > max) return `has a max of ${plural(max, 'machine')}`;
  if (sample && !suitsPool(needs, pool))
    return `starts none for it, since its last machine did not meet the need for ${unmetBy(needs, sample.profile)}`;
  const starting = machines.filter((machine) => stateOfMachine(machine) === 'starting').length;
  const problem = problemOf(pool, machines)?.replaceAll('\n', ' / ');
  const parts = [
    starting > 0 && `is starting ${plural(starting, 'machine')}`,
    machines.length + fewestNodes(needs) > max && `has ${machines.length} of its max of ${max}`,
    problem && `has a problem (${problem})`,
  ];
  return parts.filter(Boolean).join(' and ') || undefined;
}

/** What the pools are doing for such a job. `mayHelp` is false if none offers what it needs. */
export function explainPools(needs: Needs, state: PoolsState): { mayHelp: boolean; words: string[] } {
  const offering = state.pools.filter(({ name, offers }) => couldServe(needs, profileOfOffer(name, offers)));
  const words = offering.flatMap((pool) => {
    const doing = describe(needs, pool, machinesOf(pool, state));
    return doing ? `the pool ${pool.name} ${doing}` : [];
  });
  return { mayHelp: offering.length > 0, words };
}
