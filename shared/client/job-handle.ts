import type { OutputFile } from '../contracts/files.js';
import type { Job, ListedCheckpoint, LogLine } from '../contracts/job.js';
import type { JobMetrics } from '../contracts/metrics.js';
import { hasEnded } from '../contracts/states.js';
import { pause } from '../runtime/waiting.js';
import type { Connection } from './connection.js';
import type { DownloadOptions } from './download.js';
import type { DownloadFileOptions } from './download-file.js';
import { JobError } from './errors.js';
import type { ListFilesOptions, ReadFileOptions } from './files.js';
import { type LogOptions, readLog } from './log-reader.js';
import type { WaitOptions } from './long-poll.js';

const METRICS_WAIT_SECONDS = 20;
const METRICS_RETRY_MS = 200;

/** One job. Making a handle sends nothing. */
export class JobHandle<Result = unknown> {
  private readonly path: string;

  constructor(
    private readonly connection: Connection,
    readonly id: string,
    /** Whether the job's end is final. It is not if a driver queues the job again. */
    private readonly stands: (ended: Job) => Promise<boolean> = async () => true,
  ) {
    this.path = `/jobs/${encodeURIComponent(id)}`;
  }

  status(): Promise<Job> {
    return this.connection.call('GET', this.path);
  }

  /** The job once it has ended, in whatever way. */
  async wait(options: WaitOptions = {}): Promise<Job> {
    const { pollUntil } = await import('./long-poll.js');
    const isFinal = async (job: Job): Promise<boolean> => hasEnded(job.state) && this.stands(job);
    return pollUntil(this.connection, { path: this.path, what: `job ${this.id}`, isFinal }, options);
  }

  /** The value in the job's result.json, or null if it wrote none. Throws JobError unless the job completes. */
  async result(options?: WaitOptions): Promise<Result> {
    const job = await this.wait(options);
    if (job.state !== 'COMPLETED') throw new JobError(job);
    return job.result as Result;
  }

  logs(options: LogOptions = {}): AsyncGenerator<LogLine> {
    return readLog(this.connection, `${this.path}/logs`, options);
  }

  /** Newest first. */
  async checkpoints(): Promise<ListedCheckpoint[]> {
    return (
      await this.connection.call<{ checkpoints: ListedCheckpoint[] }>('GET', `${this.path}/checkpoints`)
    ).checkpoints;
  }

  /** The series of the numbers that it printed. For a job that has ended, they are complete. */
  async metrics(): Promise<JobMetrics> {
    for (;;) {
      const call = { query: { wait: METRICS_WAIT_SECONDS }, serverWaitMs: METRICS_WAIT_SECONDS * 1000 };
      const metrics = await this.connection.call<JobMetrics>('GET', `${this.path}/metrics`, call);
      if (metrics.unread_lines === 0 || !hasEnded((await this.status()).state)) return metrics;
      await pause(METRICS_RETRY_MS);
    }
  }

  /** The files of the latest checkpoint, by path. */
  async files(options: ListFilesOptions = {}): Promise<OutputFile[]> {
    const { listFiles } = await import('./files.js');
    return (await listFiles(this.connection, this.id, options)).files;
  }

  /** The bytes of one file, verified. */
  async readFile(path: string, options: ReadFileOptions = {}): Promise<Buffer> {
    const { readFile } = await import('./download-file.js');
    return readFile(this.connection, this.id, path, options);
  }

  /** Saves one file as `destination`, or in it if that is a folder. Gives its place. */
  async downloadFile(path: string, destination: string, options: DownloadFileOptions = {}): Promise<string> {
    const { downloadFile } = await import('./download-file.js');
    return downloadFile(this.connection, this.id, path, destination, options);
  }

  /** Unpacks the latest checkpoint into a folder, or saves it as the .tar.gz or .zip that `destination` names. */
  async download(destination: string, options: DownloadOptions = {}): Promise<void> {
    const { download } = await import('./download.js');
    await download(this.connection, `${this.path}/artifact`, destination, options);
  }

  /** Throws an ApiError with status 409 if the job has ended. */
  async cancel(): Promise<void> {
    await this.connection.call('DELETE', this.path, { alreadyDone: 409 });
  }

  /** Queues a failed or cancelled job again, from its latest checkpoint or the one given. */
  async retry({ checkpoint }: { checkpoint?: string | undefined } = {}): Promise<void> {
    await this.connection.call('POST', `${this.path}/retry`, { query: { checkpoint }, alreadyDone: 409 });
  }

  /** Deletes an ended job with its logs and checkpoints. */
  async purge(): Promise<void> {
    await this.connection.call('POST', `${this.path}/purge`, { alreadyDone: 404 });
  }

  async approve(): Promise<void> {
    await this.connection.call('POST', `${this.path}/approve`);
  }

  async reject(): Promise<void> {
    await this.connection.call('POST', `${this.path}/reject`);
  }
}
