import { z } from 'zod';
import { BatchRequest } from '../../../shared/contracts/job-request.js';
import { route } from '../../route.js';
import { parseBatch } from '../requests/job-body.js';
import { readBodyText } from '../requests/json-body.js';
import { idempotencyHeader, submit } from '../requests/submit.js';

export const submitBatch = route({
  method: 'post',
  path: '/jobs/batch',
  summary: 'Submit many jobs, all or none. A repeated Idempotency-Key header returns the first batch.',
  roles: ['user'],
  parameters: idempotencyHeader,
  body: BatchRequest,
  responses: { 202: z.object({ job_ids: z.array(z.string()) }) },
  async handle(input, deps) {
    const text = await readBodyText(input, {
      bytes: deps.settings.maxBatchBytes,
      variable: 'BATON_MAX_BATCH_SIZE',
      remedy: 'Split the batch.',
    });
    const jobs = await parseBatch(text, deps.settings);
    return { status: 202, json: { job_ids: (await submit(input, deps, jobs)).jobIds } };
  },
});
