import type { Stats } from 'node:fs';
import { mkdir, realpath, rename, rm, stat } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import type { Settings } from '../../shared/config/settings.js';
import type { InputSource, JobSpec, StoredFile } from '../../shared/contracts/submission.js';
import { codeOf } from '../../shared/runtime/errors.js';
import { unlessAborted } from '../../shared/runtime/waiting.js';
import type { ObjectAccess } from '../../shared/storage/store.js';
import type { Cache, CachePin, Notes, Recipe } from '../disk/cache.js';
import { isWithin, removeTree } from '../disk/folders.js';
import { type DownloadOptions, downloadStored } from './download.js';
import type { UrlNotes } from './download-url.js';
import { asInput, DiskBudget } from './input-lost.js';
import { isArchiveName, unpack } from './unpack.js';

export interface InputContext {
  settings: Settings;
  store: ObjectAccess;
  cache: Cache;
  mounts: string[];
  hiddenPaths: string[];
  /** Whether scripts are kept from writing to the cache. */
  sandboxed: boolean;
  signal: AbortSignal;
  log: (line: string) => void;
  /** Takes each cache entry that the job uses, to release it at the end. */
  keep: (pin: CachePin) => void;
}

/** Where an input lies on this worker. */
export type FetchedInput =
  | { kind: 'mounted'; path: string }
  /** `filename` is empty if the folder itself is the input. */
  | { kind: 'fetched'; folder: string; filename: string };

// How long a URL's content is trusted when its server gives no way to ask whether it changed.
const UNVERSIONED_URL_MS = 600_000;
const LONGEST_NAME_BYTES = 240;

/** A name from a user or a server, made fit to be one part of a path. Its ending stays. */
function safeFilename(name: string): string {
  const last = name.split(/[/\\]/).at(-1)?.replaceAll('\0', '') ?? '';
  const short = Buffer.from(last).subarray(-LONGEST_NAME_BYTES).toString();
  return /^\.*$/.test(short) ? 'data' : short;
}

/** Brings one job's project, dataset and base model to this worker. */
export class InputFetcher {
  constructor(private readonly context: InputContext) {}

  /** Each attempt gets its own copy, because scripts write where they run. */
  async project({ sha256, file }: NonNullable<JobSpec['code']>, into: string): Promise<void> {
    const name = `project sha256:${sha256.slice(0, 12)}`;
    await asInput(name, async () => {
      const { folder } = await this.cached(name, {
        identity: ['project', sha256],
        build: async (to) => {
          await downloadStored(
            this.context.store,
            { ...file, sha256 },
            join(to, 'archive'),
            this.optionsFor(name),
          );
          return {};
        },
      });
      await unpack(join(folder, 'archive'), { ...this.optionsFor(name), into, allowOutsideLinks: true });
    });
  }

  /** Null for a reference that is only passed on. An upload belongs to one job, so it goes into `ownFolder`. */
  async input(
    role: string,
    source: InputSource,
    upload: StoredFile | null,
    ownFolder: string,
  ): Promise<FetchedInput | null> {
    if (source.kind === 'reference') return null;
    if (source.kind === 'upload') {
      const name = `${role} ${upload?.filename ?? source.ref ?? 'upload'}`;
      return asInput(name, () => this.uploaded(name, upload, ownFolder));
    }
    if (source.kind === 'blob') {
      const name = `${role} ${source.file.filename}`;
      return asInput(name, () => this.blob(name, { ...source.file, sha256: source.sha256 }));
    }
    if (source.kind === 'path') {
      const name = `${role} ${source.ref}`;
      return asInput(name, () => this.mounted(name, resolve(source.ref)));
    }
    // A URL's login and query may hold credentials.
    const name = `${role} ${source.ref.replace(/\/\/[^/]*@/, '//').replace(/[?#].*/s, '')}`;
    return asInput(name, () => this.url(name, new URL(source.ref)));
  }

  private async uploaded(name: string, file: StoredFile | null, folder: string): Promise<FetchedInput> {
    if (!file) throw new Error('it was never uploaded');
    await mkdir(folder, { recursive: true });
    const { filename = '' } = await this.stored(name, file, folder);
    return { kind: 'fetched', folder, filename };
  }

  private blob(name: string, file: StoredFile & { sha256: string }): Promise<FetchedInput> {
    return this.cached(name, {
      identity: ['blob', file.sha256, isArchiveName(file.filename) || file.filename],
      build: (folder) => this.stored(name, file, folder),
    });
  }

  private stored(name: string, file: StoredFile, folder: string): Promise<Notes> {
    return this.place(name, folder, async (path) => {
      await downloadStored(this.context.store, file, path, this.optionsFor(name));
      return { filename: file.filename };
    });
  }

  private async url(name: string, url: URL): Promise<FetchedInput> {
    const { downloadUrl, isUnchanged } = await import('./download-url.js');
    const options = { ...this.optionsFor(name), settings: this.context.settings };
    return this.cached(name, {
      identity: ['url', url.href],
      build: async (folder) => {
        this.context.log(`Fetching ${name}`);
        const notes = await this.place(name, folder, (path) => downloadUrl(url, path, options));
        return { ...notes, fetchedAt: String(Date.now()) };
      },
      isCurrent: async (notes) =>
        notes.etag || notes.modified
          ? isUnchanged(url, notes as UrlNotes, options)
          : Date.now() - Number(notes.fetchedAt) < UNVERSIONED_URL_MS,
    });
  }

  private async mounted(name: string, path: string): Promise<FetchedInput> {
    const { real, stats } = await unlessAborted(this.locateInMounts(path), this.context.signal);
    if (stats.isDirectory() || !isArchiveName(basename(path))) return { kind: 'mounted', path };
    return this.cached(name, {
      identity: ['path', real, stats.size, stats.mtimeMs],
      build: async (into) => {
        this.context.log(`Unpacking ${name}`);
        await unpack(real, { ...this.optionsFor(name), into });
        return {};
      },
    });
  }

  private async locateInMounts(path: string): Promise<{ real: string; stats: Stats }> {
    const { mounts, hiddenPaths, sandboxed } = this.context;
    const real = await realpath(path).catch((error) => {
      throw codeOf(error) === 'ENOENT' ? new Error('there is no such file or folder on this worker') : error;
    });
    const innermost = async (folders: string[]): Promise<number> => {
      const reals = await Promise.all(folders.map((folder) => realpath(folder).catch(() => folder)));
      return Math.max(0, ...reals.filter((folder) => isWithin(folder, real)).map((folder) => folder.length));
    };
    // The worker unpacks archives itself, so it must not read what the script could not.
    const allowed = sandboxed
      ? (await innermost(mounts)) > (await innermost(hiddenPaths))
      : mounts.some((mount) => isWithin(mount, path));
    if (!allowed) throw new Error('it lies outside what this worker offers with --mount');
    return { real, stats: await stat(real) };
  }

  /** Downloads beside `folder`; then unpacks into it, or moves the file there. */
  private async place(
    name: string,
    folder: string,
    download: (path: string) => Promise<Notes>,
  ): Promise<Notes> {
    const arriving = `${folder}.download`;
    try {
      const notes = await download(arriving);
      const filename = safeFilename(notes.filename ?? '');
      if (!isArchiveName(filename)) {
        await rename(arriving, join(folder, filename));
        return { ...notes, filename };
      }
      this.context.log(`Unpacking ${name}`);
      await unpack(arriving, { ...this.optionsFor(name), into: folder });
      return { ...notes, filename: '' };
    } catch (error) {
      await removeTree(folder);
      throw error;
    } finally {
      await rm(arriving, { force: true });
    }
  }

  private async cached(
    name: string,
    recipe: Omit<Recipe, 'onWait'>,
  ): Promise<FetchedInput & { kind: 'fetched' }> {
    const { cache, sandboxed, signal, log, keep } = this.context;
    const onWait = (): void => log(`Waiting for another job that is fetching ${name}`);
    const pin = await cache.acquire({ ...recipe, unprotected: !sandboxed, onWait }, signal);
    keep(pin);
    if (pin.reused) log(`Using this worker's copy of ${name}`);
    return { kind: 'fetched', folder: pin.folder, filename: pin.notes.filename ?? '' };
  }

  private optionsFor(name: string): DownloadOptions {
    const { cache, signal, log } = this.context;
    return { name, signal, log, budget: new DiskBudget((bytes) => cache.makeRoom(bytes)) };
  }
}
