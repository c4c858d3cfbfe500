import { Parser } from 'tar';
import type { Checkpoint, Job } from '../../shared/contracts/job.js';
import type { JobRequest } from '../../shared/contracts/job-request.js';
import { hasEnded, type JobState } from '../../shared/contracts/states.js';
import type { Worker } from '../../shared/contracts/worker.js';
import { until } from './until.js';

/** The REST API by plain fetch, with none of the client's retries. */
export class Api {
  constructor(
    public url: string,
    public token?: string,
  ) {}

  fetch(path: string, init: RequestInit = {}): Promise<Response> {
    const headers = new Headers(init.headers);
    if (this.token && !headers.has('authorization')) headers.set('authorization', `Bearer ${this.token}`);
    return fetch(this.url + path, { ...init, headers });
  }

  /** Throws unless the status is 2xx. */
  async ok(method: string, path: string, body?: unknown): Promise<Response> {
    const response = await this.fetch(path, { method, body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${await response.text()}`);
    return response;
  }

  async json<T>(method: string, path: string, body?: unknown): Promise<T> {
    return (await (await this.ok(method, path, body)).json()) as T;
  }

  /** Takes a request, or just a script. Gives the job's id. */
  async submit(request: JobRequest | string): Promise<string> {
    const body = typeof request === 'string' ? { training_script: request } : request;
    return (await this.json<{ job_id: string }>('POST', '/jobs', body)).job_id;
  }

  async submitBatch(jobs: JobRequest[]): Promise<string[]> {
    return (await this.json<{ job_ids: string[] }>('POST', '/jobs/batch', { jobs })).job_ids;
  }

  job(id: string): Promise<Job> {
    return this.json('GET', `/jobs/${id}`);
  }

  /** Waits for a state or a condition; by default, for the end. Fails at once if the job ends in another state. */
  async untilJob(
    id: string,
    wanted: JobState | ((job: Job) => unknown) = (job) => hasEnded(job.state),
    timeoutMs?: number,
  ): Promise<Job> {
    let seen: Job | undefined;
    const describe = () => `job ${id} to be ${wanted}. It is ${JSON.stringify(seen, null, 1)}`;
    const job = await until(
      async () => {
        seen = await this.job(id);
        return (typeof wanted === 'string' ? seen.state === wanted || hasEnded(seen.state) : wanted(seen))
          ? seen
          : null;
      },
      describe,
      timeoutMs,
    );
    if (typeof wanted === 'string' && job.state !== wanted) throw new Error(`Expected ${describe()}`);
    return job;
  }

  /** The log so far. */
  async logs(id: string): Promise<string> {
    return (await this.ok('GET', `/jobs/${id}/logs?follow=false`)).text();
  }

  /** Gives the log once it holds the text. */
  untilLog(id: string, wanted: string | RegExp): Promise<string> {
    let log = '';
    return until(
      async () => {
        log = await this.logs(id);
        return (typeof wanted === 'string' ? log.includes(wanted) : wanted.test(log)) && log;
      },
      () => `${wanted} in the log of ${id}, which ends:\n${log.slice(-2000)}`,
    );
  }

  async checkpoints(id: string): Promise<Checkpoint[]> {
    return (await this.json<{ checkpoints: Checkpoint[] }>('GET', `/jobs/${id}/checkpoints`)).checkpoints;
  }

  /** Waits until a counting job's checkpoint holds this count. */
  async untilSaved(id: string, count: number): Promise<void> {
    const saved = async () => JSON.parse(String((await this.artifact(id))['state.json'])).count >= count;
    await until(saved, `a checkpoint of ${id} at step ${count}`);
  }

  async workers(): Promise<Worker[]> {
    return (await this.json<{ workers: Worker[] }>('GET', '/workers')).workers;
  }

  async untilIdle(): Promise<void> {
    await until(async () => (await this.workers()).every(({ state }) => state === 'idle'), 'idle workers');
  }

  /** The regular files of a job's artifact, by path. */
  async artifact(id: string, checkpoint?: string): Promise<Record<string, Buffer>> {
    const response = await this.ok(
      'GET',
      `/jobs/${id}/artifact${checkpoint ? `?checkpoint=${checkpoint}` : ''}`,
    );
    const archive = Buffer.from(await response.arrayBuffer());
    const files: Promise<[string, Buffer]>[] = [];
    await new Promise((resolve, reject) => {
      const parser = new Parser({
        onReadEntry(entry) {
          if (entry.type === 'File') files.push(entry.concat().then((bytes) => [entry.path, bytes]));
          else entry.resume();
        },
      });
      parser.on('end', resolve).on('error', reject).end(archive);
    });
    return Object.fromEntries(await Promise.all(files));
  }
}

export async function errorOf(answer: Promise<Response>) {
  const response = await answer;
  return { status: response.status, ...(await response.json()).error };
}
