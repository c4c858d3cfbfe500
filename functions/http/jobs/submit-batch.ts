import { z } from 'zod';
import { BatchRequest, JobRequest } from '../../../shared/contracts/job-request.js';
import { formatBytes } from '../../../shared/runtime/units.js';
import { tooLarge } from '../api-error.js';
import { parseJson, readBodyText } from '../requests/json-body.js';
import { idempotencyHeader, submit } from '../requests/submit.js';
import { validate } from '../requests/validate.js';
import { route } from '../route.js';

// `{"jobs": [` must not count against a job's own nesting.
const ENVELOPE_DEPTH = 2;

export const submitBatch = route({
  method: 'post',
  path: '/jobs/batch',
  summary: 'Submit many jobs, all or none. A repeated Idempotency-Key header returns the first batch.',
  roles: ['user'],
  parameters: idempotencyHeader,
  body: BatchRequest,
  responses: { 202: z.object({ job_ids: z.array(z.string()) }) },
  async handle(input, deps) {
    const { maxBatchBytes, maxBatchJobs, maxRequestBytes, maxJsonDepth } = deps.settings;
    const text = await readBodyText(input, {
      bytes: maxBatchBytes,
      variable: 'BATON_MAX_BATCH_SIZE',
      remedy: 'Split the batch.',
    });
    const body = parseJson(text, 'The body', maxJsonDepth + ENVELOPE_DEPTH);
    const listed = (body as { jobs?: unknown } | null)?.jobs;
    if (Array.isArray(listed) && listed.length > maxBatchJobs) {
      throw tooLarge(`The batch has more than ${maxBatchJobs} jobs (BATON_MAX_BATCH_JOBS). Split it.`);
    }
    const { jobs } = validate(BatchRequest, body, 'The body', (path) =>
      path.length > 0 ? Object.keys(JobRequest.shape) : ['jobs'],
    );
    const oversized = jobs.findIndex((job) => Buffer.byteLength(JSON.stringify(job)) > maxRequestBytes);
    if (oversized >= 0)
      throw tooLarge(
        `jobs[${oversized}] is larger than ${formatBytes(maxRequestBytes)} (BATON_MAX_REQUEST_SIZE).`,
      );
    return { status: 202, json: { job_ids: (await submit(input, deps, jobs)).jobIds } };
  },
});
