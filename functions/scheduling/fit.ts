import { abilitiesNeeded } from '../../shared/contracts/abilities.js';
import type { Slot } from '../../shared/contracts/attempt-report.js';
import { isMigInstance, soldRamGb, soldVramGb } from '../../shared/contracts/sold-sizes.js';
import type { WorkerMode } from '../../shared/contracts/states.js';
import type { Needs } from '../../shared/contracts/submission.js';
import type { Gpu, WorkerProfile } from '../../shared/contracts/worker.js';

/** A worker, and what its running attempts take of it. */
export interface Candidate {
  worker_id: string;
  profile: WorkerProfile;
  taken: Slot[];
}

// Sums of fractional gigabytes must not miss by a rounding error.
const EPSILON = 1e-9;

type GpuNeeds = Pick<Needs, 'gpus' | 'vram_gb'>;

/** MIG instances cannot work together, so they suit only jobs with one GPU. */
export function suits(gpu: Gpu, needs: GpuNeeds): boolean {
  return soldVramGb(gpu) >= needs.vram_gb && (needs.gpus <= 1 || !isMigInstance(gpu));
}

/** Whether it is given jobs when it has room. */
export function takesJobs({ mode, profile }: { mode: WorkerMode; profile: WorkerProfile }): boolean {
  return mode === 'active' && !profile.problem;
}

export function hasLabel(profile: WorkerProfile, name: string, value: string): boolean {
  return Object.hasOwn(profile.labels, name) && profile.labels[name] === value;
}

export function hasMounted(profile: WorkerProfile, path: string): boolean {
  return profile.mounts.some((mount) => `${path}/`.startsWith(mount.endsWith('/') ? mount : `${mount}/`));
}

export function mayBeShown(needs: Needs, profile: WorkerProfile): boolean {
  return !profile.guest || needs.allow_guests === true;
}

/** A pickle is code, so what a guest wrote is loaded only in a sandbox, or by that guest. */
export function mayLoad({ guest_data }: Needs, profile: WorkerProfile): boolean {
  return !guest_data || profile.sandbox === 'bwrap' || profile.joined_with === guest_data;
}

/** The GPUs that suit such a job and that nobody uses, smallest first. */
export function freeGpus({ profile, taken }: Candidate, needs: GpuNeeds = { gpus: 1, vram_gb: 0 }): Gpu[] {
  return profile.gpus
    .filter(
      (gpu) => !gpu.skipped && suits(gpu, needs) && !taken.some((slot) => slot.gpus.includes(gpu.index)),
    )
    .sort((a, b) => (a.memory_gb ?? 0) - (b.memory_gb ?? 0) || a.index - b.index);
}

export function freeRamGb({ profile, taken }: Candidate): number {
  return taken.reduce((free, slot) => free - slot.ram_gb, soldRamGb(profile.ram_gb) + EPSILON);
}

function freeDiskGb({ profile, taken }: Candidate): number {
  return Math.max(
    0,
    taken.reduce((free, slot) => free - slot.disk_gb, profile.disk_free_gb + EPSILON),
  );
}

/** Whether the worker could start such a job right now. */
export function fits(needs: Needs, worker: Candidate): boolean {
  const { profile } = worker;
  return (
    worker.taken.length < profile.slots &&
    mayBeShown(needs, profile) &&
    mayLoad(needs, profile) &&
    needs.gpus <= profile.gpus.length &&
    needs.ram_gb <= freeRamGb(worker) &&
    needs.disk_gb <= freeDiskGb(worker) &&
    (needs.gpus === 0 || needs.gpus <= freeGpus(worker, needs).length) &&
    Object.entries(needs.labels).every(([name, value]) => hasLabel(profile, name, value)) &&
    needs.paths.every((path) => hasMounted(profile, path)) &&
    abilitiesNeeded(needs).every((ability) => profile.abilities.includes(ability))
  );
}

/** Whether the worker could start such a job once its own jobs have ended. */
export function fitsWhenEmpty(needs: Needs, worker: Candidate): boolean {
  return fits(needs, { ...worker, taken: [] });
}

export function slotFor(jobId: string, needs: Needs, worker: Candidate): Slot {
  const gpus = freeGpus(worker, needs).slice(0, needs.gpus);
  return { job_id: jobId, gpus: gpus.map((gpu) => gpu.index), ram_gb: needs.ram_gb, disk_gb: needs.disk_gb };
}
