import type { Slot } from '../../../shared/contracts/attempt-report.js';
import type { WorkerMode } from '../../../shared/contracts/states.js';
import type { WorkerProfile } from '../../../shared/contracts/worker.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

export interface LiveWorker {
  worker_id: string;
  incarnation: string;
  mode: WorkerMode;
  /** How many commands it has been given. */
  commands: number;
  seen_at: number;
  /** When a pool's worker was last given a job. */
  assigned_at?: number | undefined;
  /** A control plane takes its assignments from its queue, and passes them on. */
  is_relayed: boolean;
  profile: WorkerProfile;
  taken: Slot[];
  /** The job that dispatch has reserved it for. */
  reserved_for?: string | undefined;
}

interface RawWorker {
  worker_id: string;
  fields: {
    incarnation: string;
    mode: WorkerMode;
    commands?: string;
    seen_at: string;
    assigned_at?: string;
    profile: string;
    relayed?: string;
  };
  slots: string[];
  reserved_for?: string;
}

const run = scriptBeside<
  { which: 'live' | 'available' | 'one'; after?: string; worker_id?: string },
  { workers: RawWorker[]; after?: string }
>(import.meta.url);

export function decodeProfile(json: string): WorkerProfile {
  return { guest: false, pool: null, version: null, abilities: [], ...JSON.parse(json) };
}

function decodeWorker({ worker_id, fields, slots, reserved_for }: RawWorker): LiveWorker {
  const taken = luaList(slots).map((json): Slot => JSON.parse(json));
  return {
    worker_id,
    incarnation: fields.incarnation,
    mode: fields.mode,
    commands: Number(fields.commands ?? 0),
    seen_at: Number(fields.seen_at),
    assigned_at: fields.assigned_at ? Number(fields.assigned_at) : undefined,
    is_relayed: fields.relayed === fields.incarnation,
    profile: decodeProfile(fields.profile),
    taken: taken.map((slot) => ({ ...slot, gpus: luaList(slot.gpus) })),
    reserved_for,
  };
}

/** The workers that are alive, or only those of them that can take a job now. */
export async function readWorkers(redis: Redis, which: 'live' | 'available'): Promise<LiveWorker[]> {
  const workers: LiveWorker[] = [];
  let after: string | undefined;
  do {
    const page = await run(redis, { which, after });
    workers.push(...luaList(page.workers).map(decodeWorker));
    after = page.after;
  } while (after);
  return workers;
}

export async function readWorker(redis: Redis, workerId: string): Promise<LiveWorker | undefined> {
  const { workers } = await run(redis, { which: 'one', worker_id: workerId });
  return luaList(workers).map(decodeWorker)[0];
}
