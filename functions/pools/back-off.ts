import type { Failure, MachineState, PoolState } from '../state/pools/pools-state.js';

const FIRST_PAUSE_MS = 5000;
const LONGEST_PAUSE_MS = 300_000;

/** Machines that were launched together and fail together count once. */
export function noteFailure(
  pool: PoolState,
  machine: MachineState,
  { problem, step }: Pick<Failure, 'problem' | 'step'>,
  now: number,
): void {
  const { count: before = 0, at = -1 } = pool.failure ?? {};
  const count = machine.launched_at > at ? before + 1 : before;
  const retry_at = now + Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** (count - 1));
  pool.failure = { count, at: now, retry_at, problem, step };
}

/** Only a machine that was launched after the failure, and has got past the same step, shows that the cause is gone. */
export function noteSuccess(pool: PoolState, machine: MachineState, step: Failure['step']): void {
  const { failure } = pool;
  if (failure && machine.launched_at > failure.at && (step === 'join' || failure.step === 'start'))
    pool.failure = undefined;
}

/** Whether the pool should launch nothing now. After its pause it makes one try, and waits to see how that goes. */
export function isBackingOff({ failure }: PoolState, machines: MachineState[], now: number): boolean {
  if (!failure) return false;
  return now < failure.retry_at || machines.some((each) => each.launched_at > failure.at && !each.retired_at);
}
