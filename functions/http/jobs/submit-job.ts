import { Accepted } from '../../../shared/contracts/job.js';
import { JobRequest } from '../../../shared/contracts/job-request.js';
import { route } from '../../route.js';
import { readJob } from '../../state/jobs/read-jobs.js';
import { parseJob } from '../requests/job-body.js';
import { readBodyText } from '../requests/json-body.js';
import { idempotencyHeader, submit } from '../requests/submit.js';

export const submitJob = route({
  method: 'post',
  path: '/jobs',
  summary: 'Submit a job. A repeated Idempotency-Key header returns the first job.',
  roles: ['user'],
  parameters: idempotencyHeader,
  body: JobRequest,
  responses: { 202: Accepted },
  async handle(input, deps) {
    const limit = {
      bytes: deps.settings.maxRequestBytes,
      variable: 'BATON_MAX_REQUEST_SIZE',
      remedy: 'Send large files as a blob or dataset.',
    };
    const request = parseJob(await readBodyText(input, limit), deps.settings);
    const {
      jobIds: [job_id = ''],
      state,
    } = await submit(input, deps, [request]);
    const json: Accepted = {
      job_id,
      status: 'queued',
      state: state ?? (await readJob(deps.redis, job_id))?.state ?? 'QUEUED',
    };
    return { status: 202, headers: { location: `/jobs/${job_id}` }, json };
  },
});
