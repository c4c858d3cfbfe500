// Runs what a decision has begun, and records how it ended. If this process dies first, the decision's deadlines take over.
import { messageOf } from '../../../shared/runtime/errors.js';
import { endMachineTokens } from '../../access/machine-tokens.js';
import type { Deps } from '../../deps.js';
import { withoutCredentials } from '../../pools/command-environment.js';
import type { PoolDefinition } from '../../pools/definition.js';
import { isMachineOf } from '../../pools/machine-ids.js';
import { afterFailedStop, afterList, afterStart, beforeStart, forgetMachine } from '../../pools/outcomes.js';
import { type CommandEnd, type CommandName, runCommand } from '../../pools/run-command.js';
import { readWorker } from '../../state/fleet/read-workers.js';
import type { PoolsState } from '../../state/pools/pools-state.js';
import { deleteMachine, storeLaunch } from '../../state/records/machines.js';
import { changePools } from './change-pools.js';

async function run(
  { settings, closing, log }: Deps,
  pool: PoolDefinition,
  name: CommandName,
  variables: { BATON_WORKER_ID?: string } & Record<string, string> = {},
  mayRunOn?: () => Promise<boolean>,
): Promise<CommandEnd> {
  const env = {
    ...withoutCredentials(process.env, settings),
    ...pool.env,
    BATON_POOL: pool.name,
    ...variables,
  };
  const end = await runCommand(pool, name, { env, closing, mayRunOn });
  const about = { pool: pool.name, worker_id: variables.BATON_WORKER_ID };
  if (end.problem) log.warn({ ...about, cause: end.problem }, `a pool's ${name} failed`);
  else if (name !== 'list') log.info(about, `a pool's ${name} has run`);
  return end;
}

export async function startMachine(deps: Deps, pool: PoolDefinition, worker_id: string): Promise<void> {
  const { redis, store, settings } = deps;
  const { labels, slots } = pool.offers;
  // A head that is only being restarted should find its machines again.
  const leave_after_seconds = Math.max(pool.idleMs, settings.leaseMs) / 1000;
  let token: string;
  try {
    token = await storeLaunch(
      store,
      pool.name,
      { worker_id, labels, slots, leave_after_seconds },
      pool.joinTimeoutMs,
    );
  } catch (error) {
    const problem = `the launch could not be recorded in the store: ${messageOf(error)}`;
    return changePools(deps, (state, now) => afterStart(state, worker_id, now, { problem }));
  }
  // Redis may have lost the launch, and have been rebuilt, before the store had it.
  if (!(await changePools(deps, (state, now) => beforeStart(state, worker_id, now))))
    return deleteMachine(store, worker_id);

  const variables = { BATON_JOIN_URL: pool.joinUrl, BATON_TOKEN: token, BATON_WORKER_ID: worker_id };
  // It may be running the worker itself, as ssh or srun would. When Redis cannot tell, nothing is killed.
  const hasJoined = (): Promise<boolean> => readWorker(redis, worker_id).then(Boolean, () => true);
  const end = await run(deps, pool, 'start', variables, hasJoined);
  await changePools(deps, (state, now) => afterStart(state, worker_id, now, end));
}

/** The store goes first: a machine that only it still had would come back with the next rebuild. */
export async function dropMachine(deps: Deps, workerId: string): Promise<void> {
  await endMachineTokens(deps, workerId);
  await deleteMachine(deps.store, workerId);
  await changePools(deps, (state) => forgetMachine(state, workerId));
}

export async function stopMachine(deps: Deps, pool: PoolDefinition, workerId: string): Promise<void> {
  await endMachineTokens(deps, workerId);
  const { problem } = await run(deps, pool, 'stop', { BATON_WORKER_ID: workerId });
  const failure =
    problem ??
    (await dropMachine(deps, workerId).catch(
      (error) => `its records could not be deleted: ${messageOf(error)}`,
    ));
  if (failure)
    await changePools(deps, (state, now) =>
      afterFailedStop(state, workerId, now + deps.settings.sweepMs, failure),
    );
}

/** `decided` is the state in which this `list` was begun. */
export async function listMachinesOf(
  deps: Deps,
  pool: PoolDefinition,
  decided: PoolsState,
  storeId: string,
): Promise<void> {
  const { stdout, problem } = await run(deps, pool, 'list');
  const ids = stdout.split(/\s+/);
  const listing = {
    pool: pool.name,
    beganAt: decided.pools.find(({ name }) => name === pool.name)?.list_began_at ?? 0,
    knownThen: decided.machines.map(({ worker_id }) => worker_id),
    found: problem ? { problem } : { ids, own: ids.filter((id) => isMachineOf(pool.name, storeId, id)) },
  };
  await changePools(deps, (state, now) => afterList(state, listing, now));
}
