import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { JOB_ID, jobIdOf, sha256Hex } from '../../../shared/contracts/ids.js';
import type { ParsedJobRequest } from '../../../shared/contracts/job-request.js';
import type { JobState } from '../../../shared/contracts/states.js';
import { type JobSpec, SUBMISSION_FORMAT } from '../../../shared/contracts/submission.js';
import { ApiError, badRequest, quoted } from '../../api-error.js';
import { admit } from '../../changes/admission.js';
import { BlobPins } from '../../changes/blob-pins.js';
import type { Deps } from '../../deps.js';
import type { Caller, HttpInput } from '../../route.js';
import { allocateRequestId } from '../../state/submissions/allocate-request-id.js';
import { findUnknownJob } from '../../state/submissions/find-unknown-job.js';
import { readSavedUser } from '../../state/users/read-saved-user.js';
import { toJobSpec } from './job-spec.js';
import { ResumeSources } from './resume-source.js';
import { findSourceJob } from './source-job.js';
import type { SpecContext } from './spec-context.js';

interface Submitted {
  jobIds: string[];
  /** Of a single job that this call created. */
  state?: JobState;
}

function idsOf({ request_id, jobs }: { request_id: string; jobs: number }): string[] {
  return Array.from({ length: jobs }, (_, index) => jobIdOf(request_id, index));
}

export const idempotencyHeader = {
  'Idempotency-Key': z
    .string()
    .describe('A request with a key that you used before creates nothing')
    .optional(),
};

function idempotencyHashOf({ headers, caller }: HttpInput): string | null {
  const key = headers['idempotency-key'];
  return key ? sha256Hex(`${caller.name ?? ''}\n${key}`).slice(0, 32) : null;
}

function unknownDependency(reference: string | number): ApiError {
  const what =
    typeof reference === 'number'
      ? `${reference}, which is not the position of an earlier job in the batch`
      : `the unknown job ${quoted(reference)}`;
  return badRequest(`depends_on names ${what}.`);
}

async function toSpecs(
  deps: Deps,
  caller: Caller,
  requests: ParsedJobRequest[],
  jobIds: string[],
  sources: ResumeSources,
  pins: BlobPins,
): Promise<JobSpec[]> {
  const blobs = new Map<string, ReturnType<BlobPins['find']>>();
  const latestByName = new Map<string, string | undefined>();
  const repeatedNames = new Set<string | number>();
  const sourceJobs = new Map<string, Promise<string>>();
  const specs: JobSpec[] = [];
  const context: SpecContext = {
    settings: deps.settings,
    user: caller.name === null ? undefined : await readSavedUser(deps.redis, caller.name),
    findBlob(sha256: string) {
      const found = blobs.get(sha256) ?? pins.find(sha256);
      blobs.set(sha256, found);
      return found;
    },
    findResumeSource: (reference: string) => sources.find(reference),
    async findSourceJob(field, reference) {
      const isPosition = /^\d+$/.test(reference) && Number(reference) < specs.length;
      const earlier = isPosition ? jobIds[Number(reference)] : latestByName.get(reference);
      if (earlier) return earlier;
      const found = sourceJobs.get(reference) ?? findSourceJob(deps, caller, field, reference);
      sourceJobs.set(reference, found);
      return found;
    },
    resolveDependency(reference: string | number): string {
      const earlier =
        typeof reference === 'number'
          ? reference < specs.length
            ? jobIds[reference]
            : undefined
          : latestByName.get(reference);
      if (repeatedNames.has(reference))
        throw badRequest(
          `depends_on names ${quoted(String(reference))}, as several jobs are called. Use a position.`,
        );
      if (earlier) return earlier;
      if (typeof reference === 'string' && JOB_ID.test(reference)) return reference;
      throw unknownDependency(reference);
    },
  };
  for (const [index, request] of requests.entries()) {
    try {
      specs.push(await toJobSpec(request, context));
    } catch (error) {
      if (error instanceof ApiError && requests.length > 1)
        error.message = `jobs[${index}]: ${error.message}`;
      throw error;
    }
    if (!request.name) continue;
    if (latestByName.has(request.name)) repeatedNames.add(request.name);
    latestByName.set(request.name, jobIds[index]);
  }
  return specs;
}

/** A dependent reads its dependency's output, so a user may name only their own jobs. */
async function checkDependencies(
  { redis }: Deps,
  caller: Caller,
  specs: JobSpec[],
  ownIds: string[],
): Promise<void> {
  const named = new Set(specs.flatMap((spec) => spec.depends_on));
  for (const id of ownIds) named.delete(id);
  const ids = [...named];
  const owner = caller.role === 'admin' ? null : caller.name;
  for (let start = 0; start < ids.length; start += 1000) {
    const { job_id } = await findUnknownJob(redis, { job_ids: ids.slice(start, start + 1000), owner });
    if (job_id) throw unknownDependency(job_id);
  }
}

async function checkedSpecs(
  deps: Deps,
  caller: Caller,
  requests: ParsedJobRequest[],
  jobIds: string[],
  pins: BlobPins,
): Promise<JobSpec[]> {
  const sources = new ResumeSources(deps, caller);
  try {
    const specs = await toSpecs(deps, caller, requests, jobIds, sources, pins);
    await checkDependencies(deps, caller, specs, jobIds);
    await sources.recordHeirs(specs, jobIds);
    return specs;
  } finally {
    sources.release();
  }
}

/** Accepts one request's jobs, or gives those of the request that first used its idempotency key. */
export async function submit(input: HttpInput, deps: Deps, requests: ParsedJobRequest[]): Promise<Submitted> {
  const { maxQueuedJobs } = deps.settings;
  const idempotency_hash = idempotencyHashOf(input);
  const allocated = await allocateRequestId(deps.redis, {
    request_id: randomBytes(12).toString('hex'),
    jobs: requests.length,
    max_queued: maxQueuedJobs,
    idempotency_hash,
    body_hash: idempotency_hash ? sha256Hex(JSON.stringify(requests)) : '',
  });
  if (allocated.status === 'repeated') return { jobIds: idsOf(allocated) };
  if (allocated.status === 'queue_full') {
    const message = `${allocated.queued} jobs are queued, and the limit is ${maxQueuedJobs} (BATON_MAX_QUEUED_JOBS). Submit again later.`;
    throw new ApiError(429, 'queue_full', message);
  }

  const request = { id: allocated.request_id, jobs: requests.length, idempotency_hash };
  const jobIds = idsOf({ request_id: request.id, jobs: request.jobs });
  const admitted = await BlobPins.during(deps, input.caller, async (pins) => {
    const specs = await checkedSpecs(deps, input.caller, requests, jobIds, pins);
    const jobs = specs.map((spec, index) => ({
      submission: {
        format: SUBMISSION_FORMAT as typeof SUBMISSION_FORMAT,
        job_id: jobIdOf(request.id, index),
        order: Number(allocated.order) + index,
        owner: input.caller.name,
        request,
        spec,
      },
      secrets: requests[index]?.secrets ?? undefined,
    }));
    // A collection that begins after the records are stored reads them. The pins hold off those that began before.
    const reply = await admit(deps, request, jobs, () => pins.confirm());
    // The jobs are accepted whether or not this is noted.
    if (reply.status === 'done') await pins.release('submitted').catch(() => {});
    return reply;
  });
  if (admitted.status === 'repeated') return { jobIds: idsOf(admitted) };
  if (admitted.wants_dispatch !== false) await deps.events.dispatch();
  return { jobIds, state: admitted.state };
}
