import { abilitiesOfWorker } from '../../shared/contracts/abilities.js';
import type { PoolOffer } from '../../shared/contracts/pool.js';
import type { Needs } from '../../shared/contracts/submission.js';
import type { WorkerProfile } from '../../shared/contracts/worker.js';
import { fitsWhenEmpty } from '../scheduling/fit.js';
import type { PoolState } from '../state/pools/pools-state.js';

// What an offer leaves out is taken to be enough, until a machine shows otherwise.
const AMPLE_GB = 2 ** 20;

/** The worker that a pool promises. */
export function profileOfOffer(pool: string, offers: PoolOffer): WorkerProfile {
  return {
    gpus: Array.from({ length: offers.gpus }, (_, index) => ({
      ...{ index, uuid: null, name: pool, memory_gb: offers.vram_gb },
      ...{ memory_used_gb: null, utilization: null, skipped: null },
    })),
    cpus: 1,
    ram_gb: offers.ram_gb ?? AMPLE_GB,
    disk_free_gb: offers.disk_gb ?? AMPLE_GB,
    hostname: pool,
    slots: offers.slots,
    labels: offers.labels,
    mounts: offers.mounts,
    require_approval: false,
    sandbox: 'bwrap',
    problem: null,
    joined_with: null,
    guest: false,
    pool,
    version: null,
    abilities: abilitiesOfWorker({ uv: true, conda: true }),
  };
}

export function couldServe(needs: Needs, profile: WorkerProfile): boolean {
  return fitsWhenEmpty(needs, { worker_id: '', profile, taken: [] });
}

/** Whether a new machine of the pool should run such a job: by its offer, and by what its latest one really had. */
export function suitsPool(needs: Needs, { name, offers, sample }: PoolState): boolean {
  return couldServe(needs, profileOfOffer(name, offers)) && (!sample || couldServe(needs, sample.profile));
}
