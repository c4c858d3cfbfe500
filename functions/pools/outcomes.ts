// What the end of a command changes. Each takes a copy of the state that it may alter.
import type { MachineState, PoolsState, StoredMachine } from '../state/pools/pools-state.js';
import { noteFailure, noteSuccess } from './back-off.js';

function findMachine({ machines }: PoolsState, workerId: string): MachineState | undefined {
  return machines.find(({ worker_id }) => worker_id === workerId);
}

/** False if the launch has been given up or forgotten since it was decided on. */
export function beforeStart(state: PoolsState, workerId: string, now: number): boolean {
  const machine = findMachine(state, workerId);
  if (!machine || machine.retired_at) return false;
  machine.start_began_at = now;
  return true;
}

export function afterStart(
  state: PoolsState,
  workerId: string,
  now: number,
  { problem, lastWords }: { problem?: string; lastWords?: string },
): void {
  const machine = findMachine(state, workerId);
  const pool = state.pools.find(({ name }) => name === machine?.pool);
  if (!machine || !pool) return;
  machine.start_ended_at = now;
  // A `start` that runs the worker itself ends long after it has done its job.
  if (machine.joined_at) return;
  if (problem) {
    machine.doubt = 'start_failed';
    noteFailure(pool, machine, { problem, step: 'start' }, now);
  } else {
    machine.start_words = lastWords || undefined;
    noteSuccess(pool, machine, 'start');
  }
}

export function afterFailedStop(state: PoolsState, workerId: string, retryAt: number, problem: string): void {
  const machine = findMachine(state, workerId);
  if (machine) Object.assign(machine, { stop_again_at: retryAt, stop_problem: problem });
}

export function forgetMachine(state: PoolsState, workerId: string): void {
  state.machines = state.machines.filter(({ worker_id }) => worker_id !== workerId);
}

export interface Listing {
  pool: string;
  beganAt: number;
  /** The machines that were known then. One of those that is forgotten by now was stopped in between. */
  knownThen: string[];
  /** What it printed, and those of them that this cluster has launched from this pool. */
  found: { ids: string[]; own: string[] } | { problem: string };
}

export function afterList(
  state: PoolsState,
  { pool: name, beganAt, knownThen, found }: Listing,
  now: number,
): void {
  const pool = state.pools.find((each) => each.name === name);
  if (pool?.list_began_at !== beganAt) return;
  pool.is_listing = false;
  if (pool.list_problem && 'ids' in found) pool.list_mended_at = now;
  pool.list_problem = 'problem' in found ? found.problem : undefined;
  if ('problem' in found) return;

  const listed = new Set(found.ids);
  for (const machine of state.machines)
    if (machine.pool === name) machine.unlisted_at = listed.has(machine.worker_id) ? undefined : beganAt;
  const known = new Set([...knownThen, ...state.machines.map(({ worker_id }) => worker_id)]);
  for (const worker_id of new Set(found.own))
    if (!known.has(worker_id))
      state.machines.push({
        worker_id,
        pool: name,
        launched_at: now,
        start_ended_at: now,
        doubt: 'unrecorded',
      });
}

/** After a rebuild or a step of the clock: adds the launches that Redis forgot, and gives every deadline its full length. */
export function beginEra(state: PoolsState, era: string, stored: StoredMachine[], now: number): void {
  state.era = era;
  const known = new Set(state.machines.map(({ worker_id }) => worker_id));
  for (const { worker_id, pool } of stored)
    if (!known.has(worker_id)) state.machines.push({ worker_id, pool, launched_at: now });
  const joined = new Set(stored.flatMap(({ worker_id, hasJoined }) => (hasJoined ? worker_id : [])));
  const ifSet = (time: number | undefined): number | undefined => time && now;
  state.machines = state.machines.map((machine) => {
    const hasJoined = joined.has(machine.worker_id);
    return {
      worker_id: machine.worker_id,
      pool: machine.pool,
      doubt: machine.doubt,
      launched_at: Math.min(now, machine.launched_at),
      start_began_at: now,
      start_ended_at: ifSet(machine.start_ended_at),
      joined_at: hasJoined ? now : ifSet(machine.joined_at),
      ready_at: hasJoined ? now : ifSet(machine.ready_at),
      retired_at: ifSet(machine.retired_at),
    };
  });
  state.pools = state.pools.map(
    ({ failure, sample, list_began_at, is_listing, list_mended_at, ...pool }) => pool,
  );
}
