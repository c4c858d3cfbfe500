// Short names for what a job would find in a worker's cache. They only steer dispatch, so two things may share one.
import { sha256Hex } from './ids.js';
import type { InputSource, JobSpec } from './submission.js';

/** How many jobs' outputs a worker keeps. */
export const MOST_OUTPUTS = 64;
/** How many keys it reports of outputs, and how many of all else. Dispatch reads them for every free worker. */
export const MOST_KEYS_OF_A_KIND = 16;
const KEY_LENGTH = 8;
export const CACHE_KEY = new RegExp(`^[0-9a-f]{${KEY_LENGTH}}$`);
/** Of all that a worker reports, with the spaces between them. */
export const LONGEST_KEYS = 2 * MOST_KEYS_OF_A_KIND * (KEY_LENGTH + 1);

function keyOf(...facts: unknown[]): string {
  return sha256Hex(JSON.stringify(facts)).slice(0, KEY_LENGTH);
}

export function outputKey(jobId: string): string {
  return keyOf(jobId);
}

/** The control plane does not read a project's files, so one user's files of one name are taken to be alike. */
export function environmentKey(spec: JobSpec, owner: string | null = null): string | undefined {
  const { requirements, requirements_file } = spec;
  if (requirements_file) return keyOf(requirements, requirements_file, owner);
  return requirements ? keyOf(requirements) : undefined;
}

/** Only blobs and downloads are cached. */
export function inputKey(input: InputSource | null): string | undefined {
  if (input?.kind === 'blob') return keyOf(input.kind, input.sha256);
  return input?.kind === 'url' ? keyOf(input.kind, input.ref) : undefined;
}

/** Separated by spaces. Undefined if the job has nothing that a worker caches. */
export function cacheKeysOf(spec: JobSpec, owner: string | null): string | undefined {
  const keys = [environmentKey(spec, owner), inputKey(spec.dataset), inputKey(spec.base_model)];
  return keys.filter(Boolean).join(' ') || undefined;
}
