// Follows one machine by what is heard of its worker, and says when it is of no more use.
import { formatDuration } from '../../shared/runtime/units.js';
import type { LiveWorker } from '../state/fleet/read-workers.js';
import type { MachineState, PoolState } from '../state/pools/pools-state.js';
import { noteFailure, noteSuccess } from './back-off.js';
import type { PoolDefinition } from './definition.js';

export type SeenWorker = Pick<
  LiveWorker,
  'worker_id' | 'mode' | 'profile' | 'taken' | 'reserved_for' | 'assigned_at'
>;

export interface Sighting {
  now: number;
  /** Since when workers have been able to report. An outage of the head counts against no machine's time limit. */
  heardSince: number;
  /** How often `list` runs. */
  listEveryMs: number;
  /** The workers that are alive. */
  workers: ReadonlyMap<string, SeenWorker>;
  signedOff: ReadonlySet<string>;
}

export interface Watched {
  definition: PoolDefinition;
  pool: PoolState;
}

// A worker's first checks of itself may fail for a moment.
const TIME_TO_GET_READY_MS = 60_000;
const TIME_TO_RECORD_MS = 10_000;

/** If a command's end has not been recorded by this time, the control plane that ran it is assumed dead. */
export function latestEnd(beganAt: number, { commandTimeoutMs }: PoolDefinition): number {
  return beganAt + commandTimeoutMs + Math.min(commandTimeoutMs, TIME_TO_RECORD_MS);
}

export function endOfStart(machine: MachineState, definition: PoolDefinition): number {
  const { start_ended_at, joined_at, start_began_at, launched_at } = machine;
  return start_ended_at ?? joined_at ?? latestEnd(start_began_at ?? launched_at, definition);
}

function giveUp(machine: MachineState, { pool }: Watched, now: number, problem?: string): void {
  machine.retired_at = now;
  if (!problem) return;
  const words = machine.start_words ? `. Its start printed: ${machine.start_words}` : '';
  noteFailure(pool, machine, { problem: `${machine.worker_id} ${problem}${words}`, step: 'join' }, now);
}

function watchPresent(machine: MachineState, worker: SeenWorker, watched: Watched, now: number): void {
  const { profile, taken } = worker;
  machine.joined_at ??= now;
  machine.doubt = machine.silent_since = machine.start_words = undefined;
  if (machine.ready_at) return;
  if (!profile.problem || taken.length > 0) {
    machine.ready_at = now;
    machine.idle_since = undefined;
    noteSuccess(watched.pool, machine, 'join');
    // That a GPU is skipped says nothing of the next one's.
    const gpus = profile.gpus.map((gpu) => ({ ...gpu, skipped: null }));
    watched.pool.sample = { at: now, profile: { ...profile, gpus } };
  } else if (now - machine.joined_at >= TIME_TO_GET_READY_MS)
    giveUp(machine, watched, now, `joined, but takes no jobs: ${profile.problem}`);
}

function watchSilent(machine: MachineState, watched: Watched, { now, heardSince }: Sighting): void {
  machine.silent_since ??= now;
  const isGone = (machine.unlisted_at ?? -1) >= machine.silent_since;
  // One that still exists may be training on, or be waiting to store the only copy of an output.
  // While `list` fails, it may be the head that is cut off.
  const { list_problem, list_mended_at = 0 } = watched.pool;
  const silentMs = list_problem ? 0 : now - Math.max(machine.silent_since, heardSince, list_mended_at);
  const isOverdue = silentMs >= watched.definition.lostMs;
  if (isGone || isOverdue)
    giveUp(machine, watched, now, machine.ready_at ? undefined : 'ended before it could take a job');
}

function watchAwaited(machine: MachineState, watched: Watched, sighting: Sighting): void {
  const { now, heardSince, listEveryMs } = sighting;
  const { joinTimeoutMs } = watched.definition;
  // A cloud's list may lag behind its launches.
  const isGone = (machine.unlisted_at ?? -1) >= endOfStart(machine, watched.definition) + listEveryMs / 2;
  if (machine.doubt) giveUp(machine, watched, now);
  else if (isGone) giveUp(machine, watched, now, 'never joined, and list does not show it');
  else if (now - Math.max(machine.launched_at, heardSince) >= joinTimeoutMs)
    giveUp(machine, watched, now, `did not join within ${formatDuration(joinTimeoutMs)}`);
}

/** Updates a machine that is not retired, and its pool's record of failures. */
export function watchMachine(machine: MachineState, watched: Watched, sighting: Sighting): void {
  const worker = sighting.workers.get(machine.worker_id);
  if (worker) watchPresent(machine, worker, watched, sighting.now);
  else if (sighting.signedOff.has(machine.worker_id))
    giveUp(machine, watched, sighting.now, machine.ready_at ? undefined : 'left as soon as it had joined');
  else if (machine.joined_at) watchSilent(machine, watched, sighting);
  else watchAwaited(machine, watched, sighting);
}
