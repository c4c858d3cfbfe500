import { readFileSync, writeFileSync } from 'node:fs';
import { lstat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { randomToken } from '../../shared/contracts/ids.js';
import { measureTree, namesIn } from './folders.js';
import type { WorkFolder } from './work-folder.js';

/** Something that the cache can delete on its own. */
export interface Evictable {
  path: string;
  bytes: number;
  usedAt: number;
  inUse(): boolean;
}

/** A part of the cache that jobs or installers fill themselves. */
export class ToolFolder {
  private measured: { parts: Evictable[]; lastUse: string } | undefined;

  constructor(
    readonly path: string,
    private readonly work: Pick<WorkFolder, 'pin' | 'isPinned'>,
    /** Subfolders whose children, such as single models, are evicted one by one. */
    private readonly divided: string[],
    private readonly onRelease: () => void,
  ) {}

  /** Nothing in it is evicted until the returned function is called. */
  use(): () => void {
    const unpin = this.work.pin(basename(this.path));
    return () => {
      this.noteUse();
      unpin();
      this.onRelease();
    };
  }

  /** Measured again only after a use: an installer's folder can hold a hundred thousand files. */
  async parts(): Promise<Evictable[]> {
    const lastUse = this.lastUse();
    if (this.measured?.lastUse === lastUse) return this.measured.parts;
    const parts: Evictable[] = [];
    this.measured = { parts, lastUse };
    // A use since the measurement may have changed what a path leads to.
    const inUse = (): boolean =>
      this.work.isPinned(basename(this.path)) || this.measured?.parts !== parts || this.lastUse() !== lastUse;
    for (const name of await namesIn(this.path)) {
      const child = join(this.path, name);
      // Not through a link: jobs write here, and could aim one at the worker's own files.
      const divide = this.divided.includes(name) && (await lstat(child).catch(() => null))?.isDirectory();
      for (const path of divide ? (await namesIn(child)).map((part) => join(child, part)) : [child]) {
        const { bytes, changedAt, readAt } = await measureTree(path);
        parts.push({ path, bytes, usedAt: Math.max(changedAt, readAt), inUse });
      }
    }
    return parts;
  }

  /** On disk, for the other workers that share the cache. */
  private noteUse(): void {
    this.measured = undefined;
    try {
      writeFileSync(`${this.path}.last-use`, randomToken());
    } catch {
      // On a full disk the file is left empty, which is a change too.
    }
  }

  private lastUse(): string {
    try {
      return readFileSync(`${this.path}.last-use`, 'utf8');
    } catch {
      return '';
    }
  }
}
