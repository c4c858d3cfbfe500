import { createHash } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { codeOf } from '../../../shared/runtime/errors.js';
import { quoted } from '../../../shared/runtime/file-names.js';
import { inParallel } from '../../../shared/runtime/loops.js';
import { formatBytes, plural } from '../../../shared/runtime/units.js';
import { type DownloadOptions, PROGRESS_MS } from '../transfer/download.js';
import { BLOCK_BYTES } from '../transfer/input-lost.js';
import type { BucketReader, S3Object } from './bucket-reader.js';
import { Changed, Refused } from './failures.js';

const OBJECTS_AT_ONCE = 16;
/** What Hadoop and EMR add to the name of a folder to mark it. */
const HADOOP_MARKER = '_$folder$';

function isFolderMarker({ key, bytes }: S3Object): boolean {
  return key.endsWith('/') || (bytes === 0 && key.endsWith(HADOOP_MARKER));
}

/** Leaves out each empty object `a` that only marks the folder of `a/b`. It relies on the order of keys. */
async function* withoutBareMarkers(pages: AsyncIterable<S3Object[]>): AsyncGenerator<S3Object[]> {
  let undecided: S3Object[] = [];
  for await (const page of pages) {
    const decided: S3Object[] = [];
    for (const object of page) {
      undecided = undecided.filter((empty) => {
        if (!object.key.startsWith(empty.key)) decided.push(empty);
        return object.key.startsWith(empty.key) && object.key[empty.key.length] !== '/';
      });
      (object.bytes === 0 && !isFolderMarker(object) ? undecided : decided).push(object);
    }
    yield decided;
  }
  yield undecided;
}

/** The objects below a prefix that is empty or ends in a slash, as a folder. It holds a page of keys at most. */
export class Prefix {
  constructor(
    private readonly reader: BucketReader,
    readonly prefix: string,
    private readonly options: DownloadOptions,
  ) {}

  async hasObjects(): Promise<boolean> {
    for await (const page of this.reader.list(this.prefix, this.options))
      if (!page.every(isFolderMarker)) return true;
    return false;
  }

  /** Returns the version of what it fetched. */
  async download(into: string): Promise<string> {
    // A listing is cheap, and shows before the first byte that the disk is too small.
    let totalBytes = 0;
    for await (const page of this.reader.list(this.prefix, this.options))
      for (const { bytes } of page) totalBytes += BLOCK_BYTES + bytes;
    await this.options.budget.expect(totalBytes);
    return this.visit('Fetching', async (object, options) => {
      const path = await this.makePlace(object, into);
      if (isFolderMarker(object)) return;
      await this.reader.download(object, path, {
        ...options,
        name: `${quoted(object.key)} of ${options.name}`,
      });
    });
  }

  /** The current version. Throws unless this job may read every object, which being allowed to list them does not show. */
  readableVersion(): Promise<string> {
    return this.visit('Checking', async (object, options) => {
      if (isFolderMarker(object)) return;
      await this.reader.probe(object.key, options).catch((error) => {
        // It was deleted a moment ago.
        if (error instanceof Refused && error.code === 'NoSuchKey') throw new Changed(error.message);
        throw error;
      });
    });
  }

  /** Works on every object, and returns a digest of their keys, ETags and sizes. */
  private async visit(
    doing: string,
    work: (object: S3Object, options: DownloadOptions) => Promise<void>,
  ): Promise<string> {
    const { options } = this;
    const version = createHash('sha256');
    let [objects, bytes, reportedAt] = [0, 0, performance.now()];
    for await (const page of withoutBareMarkers(this.reader.list(this.prefix, options))) {
      for (const object of page) version.update(JSON.stringify([object.key, object.etag, object.bytes]));
      await inParallel(page, OBJECTS_AT_ONCE, options.signal, async (object, signal) => {
        await work(object, { ...options, signal });
        [objects, bytes] = [objects + 1, bytes + object.bytes];
        if (performance.now() - reportedAt < PROGRESS_MS) return;
        reportedAt = performance.now();
        options.log(`${doing} ${options.name}: ${plural(objects, 'object')} (${formatBytes(bytes)}) so far`);
      });
    }
    return version.digest('hex');
  }

  /** Makes the folder or the empty file that a key stands for. */
  private async makePlace(object: S3Object, into: string): Promise<string> {
    const { key } = object;
    const isFolder = isFolderMarker(object);
    const name = key.slice(
      this.prefix.length,
      isFolder && !key.endsWith('/') ? -HADOOP_MARKER.length : undefined,
    );
    const unfit = (why: string): Error => new Error(`the key ${quoted(key)} cannot be a file: ${why}`);
    if (name.split('/').includes('..')) throw unfit('".." may lead out of its folder');
    const path = join(into, name);
    await this.options.budget.spend(BLOCK_BYTES);
    try {
      await mkdir(isFolder ? path : dirname(path), { recursive: true });
      if (!isFolder) await writeFile(path, '', { flag: 'wx' });
      return path;
    } catch (error) {
      const code = codeOf(error) ?? '';
      if (code === 'ENAMETOOLONG') throw unfit('its name is too long');
      throw /^(EEXIST|ENOTDIR|EISDIR)$/.test(code) ? unfit('another key needs the same place') : error;
    }
  }
}
