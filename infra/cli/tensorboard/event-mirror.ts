import { createHash, type Hash } from 'node:crypto';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Connection } from '../../../shared/client/connection.js';
import { withStagingFolder } from '../../../shared/client/download.js';
import { fetchInto } from '../../../shared/client/download-file.js';
import { isCheckpointGone, listFiles, WrongHash } from '../../../shared/client/files.js';
import type { OutputFile } from '../../../shared/contracts/files.js';
import { epochOf } from '../../../shared/contracts/ids.js';
import type { Job } from '../../../shared/contracts/job.js';
import { hasEnded } from '../../../shared/contracts/states.js';
import { baseNameOf } from '../../../shared/runtime/file-names.js';
import { placesOf } from './run-names.js';

interface Copy {
  place: string;
  size: number;
  /** Of all its bytes, and open to more. */
  hash: Hash;
  /** Of the last checkpoint that agreed with it. */
  epoch: number;
}

interface Source {
  jobId: string;
  checkpoint: string;
  file: OutputFile;
}

export interface MirrorOptions {
  connection: Connection;
  folder: string;
  /** Outside what TensorBoard reads, on the same disk. */
  scratch: string;
  /** Bytes that TensorBoard may have read were changed, moved or removed. */
  onRewrite(): void;
}

async function hashOfStart(file: string, size: number): Promise<Hash> {
  const hash = createHash('sha256');
  if (size > 0) for await (const chunk of fs.createReadStream(file, { end: size - 1 })) hash.update(chunk);
  return hash;
}

function agrees(hash: Hash, { sha256 }: OutputFile): boolean {
  return hash.copy().digest('hex') === sha256;
}

/** Keeps a folder in step with the event files of one job. */
export class EventMirror {
  private readonly copies = new Map<string, Copy>();
  private finalState: string | undefined;

  constructor(private readonly options: MirrorOptions) {}

  get isEmpty(): boolean {
    return this.copies.size === 0;
  }

  async update(job: Job): Promise<void> {
    const state = hasEnded(job.state) ? `${job.attempts.length} ${job.checkpoint?.id}` : undefined;
    if (!job.checkpoint || (state && state === this.finalState)) return;
    try {
      await this.follow(job);
      this.finalState = state;
    } catch (error) {
      // A newer checkpoint has replaced the one that was listed. The next update goes on with that.
      if (!isCheckpointGone(error)) throw error;
    }
  }

  private async follow({ job_id, attempts }: Job): Promise<void> {
    const { connection, folder } = this.options;
    const { checkpoint, files: all } = await listFiles(connection, job_id, { glob: '*tfevents*' });
    const files = all.filter(({ path, link }) => !link && baseNameOf(path).includes('tfevents'));
    const epoch = epochOf(checkpoint);
    const listed = new Set(files.map(({ path }) => path));
    for (const [path, copy] of this.copies)
      if (!listed.has(path) && copy.epoch !== epoch) this.remove(path, copy);
    const places = placesOf(
      [...new Set([...this.copies.keys(), ...listed])],
      attempts.map(({ started_at }) => Date.parse(started_at)),
    );
    // Rare enough to fetch such a file again.
    for (const [path, copy] of this.copies)
      if (copy.place !== join(folder, places.get(path) ?? '')) this.remove(path, copy);
    // Oldest first: TensorBoard's fast loader drops the later steps when it meets an earlier one.
    for (const file of files.toSorted((a, b) => baseNameOf(a.path).localeCompare(baseNameOf(b.path), 'en'))) {
      const copy = this.copies.get(file.path);
      const source = { jobId: job_id, checkpoint, file };
      if (copy && (await this.adjust(copy, source, epoch))) copy.epoch = epoch;
      else await this.fetchWhole(join(folder, places.get(file.path) ?? ''), source, epoch);
    }
  }

  /** False unless one of the copy and the file begins with the other. */
  private async adjust(copy: Copy, source: Source, epoch: number): Promise<boolean> {
    const { file } = source;
    if (file.size === copy.size) return agrees(copy.hash, file);
    if (file.size > copy.size) return this.append(copy, source);
    const hash = await hashOfStart(copy.place, file.size);
    if (!agrees(hash, file)) return false;
    // A save may hold a little less of a log than the refresh before it. Only a resume takes steps back.
    if (copy.epoch === epoch) return true;
    fs.truncateSync(copy.place, file.size);
    Object.assign(copy, { size: file.size, hash });
    this.options.onRewrite();
    return true;
  }

  private async append(copy: Copy, source: Source): Promise<boolean> {
    try {
      await this.fetch(source, copy, async (tail, hash) => {
        await pipeline(
          fs.createReadStream(tail),
          fs.createWriteStream(copy.place, { flags: 'r+', start: copy.size }),
        );
        Object.assign(copy, { size: source.file.size, hash });
      });
      return true;
    } catch (error) {
      if (error instanceof WrongHash) return false;
      throw error;
    }
  }

  private fetchWhole(place: string, source: Source, epoch: number): Promise<void> {
    const { path, size } = source.file;
    return this.fetch(source, undefined, async (whole, hash) => {
      fs.mkdirSync(dirname(place), { recursive: true });
      fs.renameSync(whole, place);
      if (this.copies.has(path)) this.options.onRewrite();
      this.copies.set(path, { place, size, hash, epoch });
    });
  }

  /** Hands `use` what follows the copy, once the two together have the right hash. */
  private fetch(
    { jobId, checkpoint, file }: Source,
    after: Copy | undefined,
    use: (fetched: string, hash: Hash) => Promise<void>,
  ): Promise<void> {
    const { connection, scratch } = this.options;
    const start = after && { bytes: after.size, hash: after.hash.copy(), etag: `"${file.sha256}"` };
    return withStagingFolder(scratch, async (partial) =>
      use(partial, await fetchInto(partial, connection, jobId, file.path, { checkpoint, start })),
    );
  }

  private remove(path: string, { place }: Copy): void {
    fs.rmSync(place, { force: true });
    this.copies.delete(path);
    this.options.onRewrite();
  }
}
