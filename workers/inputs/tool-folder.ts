import { lstat } from 'node:fs/promises';
import { join } from 'node:path';
import { measureTree, namesIn } from './folders.js';

/** Something that the cache can delete on its own. */
export interface Evictable {
  path: string;
  bytes: number;
  usedAt: number;
  inUse(): boolean;
}

/** A part of the cache that jobs or installers fill themselves. */
export class ToolFolder {
  private users = 0;
  private measured: Evictable[] | undefined;

  constructor(
    readonly path: string,
    /** Subfolders whose children, such as single models, are evicted one by one. */
    private readonly divided: string[],
    private readonly onRelease: () => void,
  ) {}

  /** Nothing in it is evicted until the returned function is called. */
  use(): () => void {
    this.users += 1;
    return () => {
      this.users -= 1;
      this.measured = undefined;
      this.onRelease();
    };
  }

  /** Measured again only after a use: an installer's folder can hold a hundred thousand files. */
  async parts(): Promise<Evictable[]> {
    if (this.measured) return this.measured;
    const parts: Evictable[] = [];
    this.measured = parts;
    for (const name of await namesIn(this.path)) {
      const child = join(this.path, name);
      // Not through a link: jobs write here, and could aim one at the worker's own files.
      const divide = this.divided.includes(name) && (await lstat(child).catch(() => null))?.isDirectory();
      for (const path of divide ? (await namesIn(child)).map((part) => join(child, part)) : [child]) {
        const { bytes, changedAt, readAt } = await measureTree(path);
        // A use since the measurement may have changed what the path leads to.
        const inUse = (): boolean => this.users > 0 || this.measured !== parts;
        parts.push({ path, bytes, usedAt: Math.max(changedAt, readAt), inUse });
      }
    }
    return parts;
  }
}
