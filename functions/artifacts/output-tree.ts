import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Entry, FileEntry, Manifest } from '../../shared/checkpoint/manifest-format.js';
import { movableTarget, parentOf } from '../../shared/runtime/file-names.js';
import { forEachSliced } from '../../shared/runtime/loops.js';
import { badRequest } from '../api-error.js';
import { compileGlobs, type Glob } from './glob.js';

/** As many as Linux follows. */
const MOST_LINKS = 40;
const MOST_ALIASES = 100_000;
const SLICE_MS = 5;

/** `entry` is at another path if `path` goes through a link. */
export interface NamedFile {
  path: string;
  entry: FileEntry;
}

type Resolved = Exclude<Entry, { type: 'symlink' }> | { type: 'folder'; path: '' } | 'outside' | undefined;

function byPath(a: { path: string }, b: { path: string }): number {
  return a.path < b.path ? -1 : Number(a.path > b.path);
}

/** A checkpoint, seen as a folder to look into. */
export class OutputTree {
  private sorted: Promise<NamedFile[]> | undefined;

  private constructor(
    readonly manifest: Manifest,
    private readonly entries: Map<string, Entry>,
  ) {}

  static async of(manifest: Manifest): Promise<OutputTree> {
    const entries = new Map<string, Entry>();
    await forEachSliced(manifest.entries, (entry) => entries.set(entry.path, entry));
    return new OutputTree(manifest, entries);
  }

  /** Follows links as the file system would, for as long as they stay inside. */
  resolve(path: string): Resolved {
    const ahead = path.split('/').reverse();
    let [folder, links] = ['', 0];
    for (let part = ahead.pop(); part !== undefined; part = ahead.pop()) {
      if (part === '..' && folder === '') return 'outside';
      if (part === '..') folder = parentOf(folder);
      if (/^\.{0,2}$/.test(part)) continue;
      const entry = this.entries.get(folder ? `${folder}/${part}` : part);
      if (entry?.type === 'folder') folder = entry.path;
      else if (entry?.type !== 'symlink') return ahead.length === 0 ? entry : undefined;
      else {
        const target = movableTarget(entry.path, entry.target, this.manifest.output_path);
        if (target.startsWith('/')) return 'outside';
        if (++links > MOST_LINKS) return undefined;
        ahead.push(...target.split('/').reverse());
      }
    }
    return (this.entries.get(folder) as Resolved) ?? { type: 'folder', path: '' };
  }

  /** The files, and the links to files, that match any of the globs, or all if there is none. Sorted by path. */
  async select(given: string[], signal: AbortSignal): Promise<NamedFile[]> {
    const globs = compileGlobs(given);
    this.sorted ??= this.allFiles();
    const all = await this.sorted;
    if (globs.length === 0) return all;
    const exact = new Set(given);
    const linked = await this.behindLinks(globs, all);
    const selected: NamedFile[] = [];
    let sliceEnd = 0;
    for (const file of [...all, ...linked]) {
      // The clock is read for every file, since one path can be costly to match.
      if (performance.now() > sliceEnd) {
        await nextTurn(undefined, { signal });
        sliceEnd = performance.now() + SLICE_MS;
      }
      const parts = file.path.split('/');
      if (exact.has(file.path) || globs.some((glob) => glob.matches(parts))) selected.push(file);
    }
    return linked.length > 0 ? selected.sort(byPath) : selected;
  }

  private async allFiles(): Promise<NamedFile[]> {
    const files: NamedFile[] = [];
    await forEachSliced(this.manifest.entries, (listed) => {
      const entry = listed.type === 'symlink' ? this.resolve(listed.path) : listed;
      if (entry !== 'outside' && entry?.type === 'file') files.push({ path: listed.path, entry });
    });
    return files.sort(byPath);
  }

  /** A link to a folder is entered only by a glob that spells it out, as `latest/*.pt` does. */
  private async behindLinks(globs: Glob[], all: NamedFile[]): Promise<NamedFile[]> {
    const starts = globs.map(({ fixedStart }) => {
      const isFile = (this.resolve(fixedStart.join('/')) as Entry | undefined)?.type === 'file';
      return (isFile ? fixedStart.slice(0, -1) : fixedStart).join('/');
    });
    const files = new Map<string, NamedFile>();
    for (const start of new Set(starts)) {
      const folder = this.resolve(start);
      if (folder === 'outside' || folder?.type !== 'folder' || folder.path === start) continue;
      const prefix = folder.path && `${folder.path}/`;
      await forEachSliced(all, ({ path, entry }) => {
        const alias = path.startsWith(prefix) && `${start}/${path.slice(prefix.length)}`;
        if (alias) files.set(alias, { path: alias, entry });
      });
      if (files.size > Math.max(all.length, MOST_ALIASES))
        throw badRequest('The globs name the same files through too many links. Ask for fewer at once.');
    }
    return [...files.values()];
  }
}
