import { expect, it } from 'vitest';
import { workerToStartOn } from '../../functions/scheduling/choose-worker.js';
import { outputKey } from '../../shared/contracts/cache-keys.js';
import { gpusOf, profileWith } from '../support/simulated-worker.js';

const JOB = { job_id: 'a0000000000000', epoch: 1, cache_keys: 'aaaaaaaa bbbbbbbb' };
const OUTPUT = outputKey(JOB.job_id);
const EVERYTHING = `${OUTPUT} ${JOB.cache_keys}`;
const GUEST = { guest: true, joined_with: 'token', cached: EVERYTHING };

/** Whether the second worker gets the job. The first would, if they were equal. */
function prefers(first: object, second: object, ownNeeds = {}): boolean {
  const needs = { gpus: 0, vram_gb: 0, ram_gb: 0, disk_gb: 0, labels: {}, paths: [], ...ownNeeds };
  const workers = [first, second].map(({ jobs = 0, ...profile }: { jobs?: number }, n) => ({
    worker_id: `w${n}`,
    profile: profileWith({ slots: 2, ...profile }),
    taken: Array(jobs).fill({ job_id: 'other', gpus: [], ram_gb: 0, disk_gb: 0 }),
  }));
  return (
    workerToStartOn({ name: '', needs, rejected_by: [], length: 1, jobs: [] }, workers, JOB) === workers[1]
  );
}

it.each([
  ['its output to one with its inputs', { cached: JOB.cache_keys }, { cached: OUTPUT }],
  ['its output to an idle one', {}, { cached: OUTPUT, jobs: 1 }],
  ['more of its inputs', { cached: 'aaaaaaaa cccccccc' }, { cached: JOB.cache_keys }],
  ['its inputs, if both were sold with the same RAM', { ram_gb: 62.7 }, { ram_gb: 62.8, cached: 'aaaaaaaa' }],
])('a job prefers a worker with %s', (_, first, second) => {
  expect(prefers(first, second)).toBe(true);
});

it.each([
  ['is full', { jobs: 2 }],
  ['is larger', { gpus: gpusOf(24) }],
  ["is a pool's", { pool: 'spot' }],
  ['is busier, and has only its inputs', { jobs: 1, cached: JOB.cache_keys }],
])('a worker that has its files is passed over if it %s', (_, second) => {
  expect(prefers({}, { cached: EVERYTHING, ...second })).toBe(false);
});

it('a guest is believed only about a job whose files it alone wrote', () => {
  const sandboxed = { sandbox: 'bwrap' };
  expect(prefers({}, GUEST)).toBe(false);
  expect(prefers({}, GUEST, { allow_guests: true })).toBe(false);
  expect(prefers(sandboxed, { ...GUEST, ...sandboxed }, { allow_guests: true, guest_data: '*' })).toBe(false);
  expect(prefers(sandboxed, GUEST, { allow_guests: true, guest_data: 'token' })).toBe(true);
});
