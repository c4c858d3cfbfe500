import type { Deps } from '../../deps.js';
import { decide, type Facts } from '../../pools/decide.js';
import { newMachineId } from '../../pools/machine-ids.js';
import { beginEra } from '../../pools/outcomes.js';
import { mostNodes } from '../../scheduling/node-counts.js';
import { apartBy } from '../../scheduling/teams.js';
import { readQueues } from '../../state/fleet/read-queues.js';
import { readUnreachable } from '../../state/fleet/read-unreachable.js';
import { readWorkers } from '../../state/fleet/read-workers.js';
import { type PoolsReading, readPools } from '../../state/pools/read-pools.js';
import { readSignedOff } from '../../state/pools/read-signed-off.js';
import { savePools } from '../../state/pools/save-pools.js';
import { listMachines } from '../../state/records/machines.js';
import { readStoreId } from '../../state/store/read-store-id.js';
import { readShares } from '../../state/users/read-shares.js';
import { dropMachine, listMachinesOf, startMachine, stopMachine } from './commands.js';

// The rest of a queue is known by its length.
const JOBS_READ_PER_QUEUE = 8;

async function readFacts({ redis, settings }: Deps, reading: PoolsReading, storeId: string): Promise<Facts> {
  const { machines } = reading.state;
  const isQuiet = machines.length === 0 && (await readQueues(redis, 1)).length === 0;
  // Workers first: a job that is dispatched in between would otherwise both wait and fill its worker.
  const live = isQuiet ? [] : await readWorkers(redis, 'live');
  const queues = isQuiet ? [] : await readQueues(redis, JOBS_READ_PER_QUEUE);
  const waiting = new Set<string | undefined>(queues.flatMap(({ jobs }) => jobs.map(({ job_id }) => job_id)));
  for (const worker of live) if (!waiting.has(worker.reserved_for)) worker.reserved_for = undefined;
  const workers = new Map(live.map((worker) => [worker.worker_id, worker]));
  const [{ shares }, unreachable, signedOff] = await Promise.all([
    readShares(redis),
    queues.some(({ needs }) => mostNodes(needs) > 1) ? readUnreachable(redis) : [],
    readSignedOff(
      redis,
      machines.flatMap(({ worker_id }) => (workers.has(worker_id) ? [] : worker_id)),
    ),
  ]);
  return {
    now: reading.now,
    tended: reading.tended,
    heardSince: reading.heard_since,
    listEveryMs: settings.sweepMs,
    workers,
    signedOff: new Set(signedOff),
    queues,
    sharing: { shares, isFair: settings.fairShare },
    areApart: apartBy(unreachable),
    nextId: (pool) => newMachineId(pool, storeId),
  };
}

/** Starts and stops machines. Any number may run at once: only the one that saves its decision carries it out. */
export async function sweepPools(deps: Deps): Promise<Record<string, number>> {
  const { redis, store, log, pools } = deps;
  if (!pools) return {};
  const [reading, { store_id }] = await Promise.all([readPools(redis), readStoreId(redis, {})]);
  // During a rebuild, workers that are well may not have reported yet.
  if (!reading.is_ready || !store_id) return {};
  const before = structuredClone(reading.state);
  if (before.era !== reading.era) beginEra(before, reading.era, await listMachines(store), reading.now);

  const facts = await readFacts(deps, { ...reading, state: before }, store_id);
  const { state, start, stop, list, disown, gathering } = decide(pools, before, facts);
  if (!(await savePools(redis, reading, state, { swept: pools.map(({ name }) => name), gathering })))
    return {};

  for (const { pool, worker_id } of disown)
    log.warn({ pool, worker_id }, 'this pool has left the pools file; check that its machine has ended');
  await Promise.all([
    ...disown.map(({ worker_id }) => dropMachine(deps, worker_id)),
    ...pools.flatMap((pool) => [
      ...start.flatMap((each) => (each.pool === pool.name ? startMachine(deps, pool, each.worker_id) : [])),
      ...stop.flatMap((each) => (each.pool === pool.name ? stopMachine(deps, pool, each.worker_id) : [])),
      ...(list.includes(pool.name) ? [listMachinesOf(deps, pool, state, store_id)] : []),
    ]),
  ]);
  return { started: start.length, stopped: stop.length };
}
