import type { Accepted } from '../contracts/job.js';
import type { JobRequest } from '../contracts/job-request.js';
import { UserError } from '../runtime/errors.js';
import type { Connection } from './connection.js';

export type Config = Record<string, unknown>;

export interface SubmitOptions {
  /** A repeated key gives the first submission's jobs. Default: a random one, which makes the client's retries safe. */
  idempotencyKey?: string | undefined;
}

function keyHeader({ idempotencyKey = crypto.randomUUID() }: SubmitOptions): Record<string, string> {
  return { 'idempotency-key': idempotencyKey };
}

export function postJob(
  connection: Connection,
  request: JobRequest,
  options: SubmitOptions,
): Promise<Accepted> {
  return connection.call('POST', '/jobs', { json: request, headers: keyHeader(options) });
}

const BATCH_WAIT_MS_PER_JOB = 50;

export async function postBatch(
  connection: Connection,
  jobs: JobRequest[],
  options: SubmitOptions,
): Promise<string[]> {
  if (jobs.length === 0) return [];
  // The server stores every request before it answers.
  const call = {
    json: { jobs },
    headers: keyHeader(options),
    serverWaitMs: jobs.length * BATCH_WAIT_MS_PER_JOB,
  };
  return (await connection.call<{ job_ids: string[] }>('POST', '/jobs/batch', call)).job_ids;
}

/** One request for each config, which is laid over the request's own. */
export function requestsFor(request: JobRequest, configs: readonly Config[]): JobRequest[] {
  const own = request.training_config_json ?? {};
  const base = typeof own === 'string' ? JSON.parse(own) : own;
  if (typeof base !== 'object' || Array.isArray(base)) {
    throw new UserError('To map over configs, training_config_json must be an object or left out.');
  }
  return configs.map((config) => ({ ...request, training_config_json: { ...base, ...config } }));
}
