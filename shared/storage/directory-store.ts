import type { Dirent } from 'node:fs';
import { mkdir, open, readdir, rename, rmdir, stat, unlink, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import type { Readable } from 'node:stream';
import { randomToken } from '../contracts/ids.js';
import { fill, writeAt } from '../runtime/descriptors.js';
import { codeOf, messageOf, UserError } from '../runtime/errors.js';
import { readingAhead } from '../runtime/loops.js';
import { KIB, MIB } from '../runtime/units.js';
import { checkKey, checkPrefix } from './keys.js';
import {
  type Body,
  type GetOptions,
  ObjectMissing,
  type PartialUpload,
  type PutOptions,
  type Store,
  StoreAway,
  type StoredObject,
  StoreFull,
  StoreRefused,
} from './store.js';
import { chunksOf, consuming, pullStream, streamOf } from './streams.js';

/** Holds unfinished puts. Its presence also tells the store from the empty mount point of a lost volume. */
const PARTIAL = '.partial';
const PARTIAL_NAME = /^[0-9a-f]{12}-(.+)$/;
const LOOKS_AHEAD = 16;
const ABSENT = new Set(['ENOENT', 'ENOTDIR']);
const NO_ROOM = new Set(['ENOSPC', 'EDQUOT']);
const REFUSALS = new Set('EFBIG EACCES EPERM EROFS ENAMETOOLONG EISDIR ENOTDIR EEXIST'.split(' '));
// About what a submission needs: a block for its record, and some for folders.
const PROBE = Buffer.alloc(16 * KIB, 'probe');

/** Objects as plain files below one folder, which may be shared over NFS. */
export class DirectoryStore implements Store {
  /** A store that is away until its folder exists. */
  constructor(private readonly root: string) {}

  static async open(root: string): Promise<DirectoryStore> {
    try {
      await mkdir(join(root, PARTIAL), { recursive: true });
    } catch (error) {
      throw new UserError(`The store folder ${root} cannot be used: ${messageOf(error)}`);
    }
    return new DirectoryStore(resolve(root));
  }

  put(key: string, body: Body, { signal, isScratch }: PutOptions = {}): Promise<void> {
    return consuming(body, async () => {
      const temporary = join(this.root, PARTIAL, `${randomToken()}-${encodeURIComponent(checkKey(key))}`);
      const file = await open(temporary, 'wx').catch(this.fail);
      try {
        for await (const chunk of chunksOf(body, signal)) await writeAt(file.fd, [chunk]).catch(this.fail);
        if (!isScratch) await file.sync().catch(this.fail);
        await file.close().catch(this.fail);
        signal?.throwIfAborted();
        await this.publish(temporary, key).catch(this.fail);
        if (!isScratch) await this.syncFoldersOf(key).catch(this.fail);
      } catch (error) {
        await file.close().catch(() => {});
        await unlink(temporary).catch(() => {});
        throw error;
      }
    });
  }

  async get(key: string, { range, into, signal }: GetOptions = {}): Promise<Readable> {
    signal?.throwIfAborted();
    const file = await this.unlessAbsent(open(this.pathOf(key), 'r'));
    if (!file) throw new ObjectMissing(key);
    const close = (): void => void file.close().catch(() => {});
    const stats = await file.stat().catch((error) => {
      close();
      return this.fail(error);
    });
    if (!stats.isFile()) {
      close();
      throw new ObjectMissing(key);
    }
    let position = range?.start ?? 0;
    const end = Math.min(range?.end ?? stats.size, stats.size);
    if (into) {
      const room = into.subarray(0, Math.max(0, end - position));
      return streamOf(await fill(file.fd, position, room).catch(this.fail).finally(close));
    }
    const next = async (): Promise<Buffer | null> => {
      if (position >= end) return null;
      const buffer = Buffer.allocUnsafe(Math.min(MIB, end - position));
      const { bytesRead } = await file.read(buffer, 0, buffer.length, position).catch(this.fail);
      position += bytesRead;
      return bytesRead === 0 ? null : buffer.subarray(0, bytesRead);
    };
    return pullStream(next, close, signal);
  }

  async size(key: string): Promise<number | null> {
    const stats = await this.unlessAbsent(stat(this.pathOf(key)));
    return stats?.isFile() ? stats.size : null;
  }

  async *list(prefix: string): AsyncIterable<StoredObject> {
    yield* this.walk(prefix, await this.entriesOf(checkPrefix(prefix)));
  }

  async delete(keys: string[]): Promise<void> {
    for (const key of keys) await this.unlessAbsent(unlink(this.pathOf(key)));
    for (const deepest of new Set(keys.map((key) => dirname(key)))) {
      try {
        for (const folder of foldersUpFrom(deepest)) await rmdir(join(this.root, folder));
      } catch {
        // The first folder that still holds something ends the pruning.
      }
    }
  }

  async *listPartial(prefix: string): AsyncIterable<PartialUpload> {
    checkPrefix(prefix);
    for (const { name: id } of await this.entriesOf(PARTIAL)) {
      const stats = await this.unlessAbsent(stat(join(this.root, PARTIAL, id)));
      if (!stats) continue;
      const key = decodeURIComponent(PARTIAL_NAME.exec(id)?.[1] ?? '');
      // Not every file system records a time of birth.
      const startedAt = stats.birthtimeMs > 0 ? stats.birthtime : stats.mtime;
      if (key !== '' && key.startsWith(prefix)) yield { key, id, startedAt };
    }
  }

  async abortPartial({ id }: PartialUpload): Promise<void> {
    await this.unlessAbsent(unlink(join(this.root, PARTIAL, checkKey(id))));
  }

  async check(): Promise<void> {
    await stat(join(this.root, PARTIAL)).catch((error) => {
      if (!ABSENT.has(codeOf(error) ?? '')) this.fail(error);
      throw new StoreAway(
        `the store folder ${this.root} is missing or empty. Is BATON_STORE_URL right, and is its volume mounted?`,
      );
    });
  }

  /** Writes, since a count of free blocks shows no quota and no read-only mount. */
  async checkWritable(): Promise<void> {
    const probe = join(this.root, PARTIAL, `.probe-${randomToken()}`);
    await writeFile(probe, PROBE)
      .catch(this.fail)
      .finally(() => unlink(probe).catch(() => {}));
  }

  close(): void {}

  private pathOf(key: string): string {
    return join(this.root, checkKey(key));
  }

  private async publish(temporary: string, key: string): Promise<void> {
    const path = this.pathOf(key);
    for (let tries = 1; ; tries++) {
      try {
        await stat(temporary);
        await mkdir(dirname(path), { recursive: true });
        await rename(temporary, path);
        break;
      } catch (error) {
        // A delete may prune the folder between its creation and the rename.
        if (codeOf(error) !== 'ENOENT' || tries === 10) throw error;
      }
    }
  }

  /** Syncs every folder up to the root, since another put may have made a parent and not yet synced it. */
  private async syncFoldersOf(key: string): Promise<void> {
    const folders = [...foldersUpFrom(dirname(key)), '.'];
    await Promise.all(folders.map((folder) => syncFolder(join(this.root, folder))));
  }

  private async entriesOf(folder: string): Promise<Dirent[]> {
    const entries = await this.unlessAbsent(readdir(join(this.root, folder), { withFileTypes: true }));
    return (entries ?? []).filter(({ name }) => !name.startsWith('.'));
  }

  /** Looks ahead, since a rebuild waits for a walk through one small folder for each job. */
  private async *walk(folder: string, entries: Dirent[]): AsyncGenerator<StoredObject> {
    const objectsAt = async (entry: Dirent): Promise<StoredObject[] | AsyncIterable<StoredObject>> => {
      const key = folder + entry.name;
      if (!entry.isDirectory()) {
        const stats = await this.unlessAbsent(stat(join(this.root, key)));
        if (!stats) return [];
        // A link may lead to a folder.
        if (!stats.isDirectory()) return [{ key, size: stats.size }];
      }
      return this.walk(`${key}/`, await this.entriesOf(key));
    };
    for await (const objects of readingAhead(entries, LOOKS_AHEAD, objectsAt)) yield* objects;
  }

  /** Null if the path does not exist while the store itself does. */
  private async unlessAbsent<T>(call: Promise<T>): Promise<T | null> {
    try {
      return await call;
    } catch (error) {
      if (!ABSENT.has(codeOf(error) ?? '')) this.fail(error);
      await this.check();
      return null;
    }
  }

  private readonly fail = (error: unknown): never => {
    const code = codeOf(error) ?? '';
    if (NO_ROOM.has(code)) throw new StoreFull(`the store folder ${this.root}`, code);
    const Failure = REFUSALS.has(code) ? StoreRefused : StoreAway;
    throw new Failure(`the store folder ${this.root} cannot be used: ${messageOf(error)}`);
  };
}

function* foldersUpFrom(deepest: string): Generator<string> {
  for (let folder = deepest; folder !== '.'; folder = dirname(folder)) yield folder;
}

async function syncFolder(path: string): Promise<void> {
  const folder = await open(path, 'r').catch((error) => {
    // The object has been deleted already, and its folder with it.
    if (codeOf(error) !== 'ENOENT') throw error;
  });
  await folder?.sync().finally(() => folder.close());
}
