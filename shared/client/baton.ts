import type { Job } from '../contracts/job.js';
import type { JobRequest } from '../contracts/job-request.js';
import type { Pool, PoolList } from '../contracts/pool.js';
import type { WorkerCommand } from '../contracts/states.js';
import type { Worker } from '../contracts/worker.js';
import { type ClientOptions, Connection } from './connection.js';
import type { Driver, DriverOptions } from './driver.js';
import { GroupHandle } from './group-handle.js';
import { JobHandle } from './job-handle.js';
import { type JobFilter, listJobs } from './listing.js';
import type { TransferOptions } from './progress.js';
import { type Config, postBatch, postJob, requestsFor, type SubmitOptions } from './submitting.js';

/** A client of Baton's API. What only some calls need is imported when they run, so that commands start quickly. */
export class Baton {
  /** @internal */
  readonly connection: Connection;

  constructor(options: ClientOptions = {}) {
    this.connection = new Connection(options);
  }

  get url(): string {
    return this.connection.url;
  }

  async submit<Result = unknown>(
    request: JobRequest,
    options: SubmitOptions = {},
  ): Promise<JobHandle<Result>> {
    return this.job((await postJob(this.connection, request, options)).job_id);
  }

  /** All or none. `depends_on` may hold the position of an earlier request. */
  async submitAll<Result = unknown>(
    requests: JobRequest[],
    options: SubmitOptions = {},
  ): Promise<JobHandle<Result>[]> {
    return (await postBatch(this.connection, requests, options)).map((id) => this.job(id));
  }

  /** One job for each config, which its script finds in TRAINING_CONFIG. */
  async map<Result = unknown>(
    request: JobRequest,
    configs: readonly Config[],
    options?: SubmitOptions,
  ): Promise<JobHandle<Result>[]> {
    return this.submitAll(requestsFor(request, configs), options);
  }

  job<Result = unknown>(id: string): JobHandle<Result> {
    return new JobHandle(this.connection, id);
  }

  /** Newest first. */
  jobs(filter: JobFilter = {}): Promise<Job[]> {
    return listJobs(this.connection, filter);
  }

  /** Each user has their own group of a name. An admin reaches another's with `owner`. */
  group(name: string, { owner }: { owner?: string | undefined } = {}): GroupHandle {
    return new GroupHandle(this.connection, name, owner);
  }

  /** Takes a group's lease, and keeps it until `leave` or the end of this process. */
  async driver(options: DriverOptions = {}): Promise<Driver> {
    return (await import('./driver.js')).Driver.start(this.connection, options);
  }

  /** Sends a folder without its ignored files, unless Baton has it already. Gives the `code_ref`. */
  async uploadProject(folder: string, options: TransferOptions = {}): Promise<string> {
    const [{ listProject }, { uploadFiles }] = await Promise.all([
      import('./project-files.js'),
      import('./upload.js'),
    ]);
    const project = listProject(folder, { maxBytes: this.connection.settings.maxProjectBytes });
    return uploadFiles(this.connection, project, options);
  }

  /** Sends a file or a whole folder, unless Baton has it already. Gives a `dataset_ref` or `base_model_ref`. */
  async uploadInput(path: string, options: TransferOptions = {}): Promise<string> {
    return (await import('./upload.js')).uploadInput(this.connection, path, options);
  }

  async workers(): Promise<Worker[]> {
    return (await this.connection.call<{ workers: Worker[] }>('GET', '/workers')).workers;
  }

  /** In the order in which they are tried. */
  async pools(): Promise<Pool[]> {
    return (await this.connection.call<PoolList>('GET', '/pools')).pools;
  }

  async commandWorker(id: string, command: WorkerCommand): Promise<void> {
    const alreadyDone = command === 'drain' ? 404 : undefined;
    await this.connection.call('POST', `/workers/${encodeURIComponent(id)}/${command}`, { alreadyDone });
  }
}
