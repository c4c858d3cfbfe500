import { type FSWatcher, watch } from 'node:fs';
import { baseNameOf, nameFromBytes, pathOnDisk } from '../../shared/runtime/file-names.js';
import { isNumberedSave, numberedSaveOf } from '../checkpoint/detect/numbered-folders.js';
import { folderSeriesOf } from '../checkpoint/detect/series.js';
import type { Found, Listing } from '../checkpoint/files/listing.js';

/** The system's watches are few, and shared with all of the user's programs. A listing has the shallow folders first. */
const MOST_WATCHED_FOLDERS = 64;
/** Numbered files that come and go would otherwise add up for as long as the script runs. */
const MOST_UNPLACED = 10_000;

/**
 * The numbered saves that one member's folder has had since the last checkpoint. One that comes and goes between two
 * listings must count too, or the other members' parts of it would be kept for ever.
 */
export class NumberedSaves {
  private readonly had = new Set<string>();
  private readonly series = new Set<string>();
  /** Names that came or went, as the system reports them. It does not say which are folders. */
  private heard = new Set<string>();
  /** Those that have gone, and are of no series of folders that a listing has shown yet. */
  private readonly unplaced = new Set<string>();
  private readonly watchers = new Map<string, FSWatcher>();
  private isClosed = false;

  constructor(private readonly outputDir: string) {}

  /** Call it before the script starts. */
  begin(initial: Listing): void {
    this.watchFolder('');
    this.noteListed(initial.values());
  }

  noteListed(found: Iterable<Found>): void {
    for (const { path, type } of found) {
      if (type !== 'folder') continue;
      if (isNumberedSave(baseNameOf(path))) {
        this.had.add(path);
        this.noteSeries(folderSeriesOf(path));
      } else if (!numberedSaveOf(path)) this.watchFolder(path);
    }
  }

  /** `list` makes a new listing and notes it. Only what was heard before it began can be told to have gone. */
  async noteMissedBy(list: () => Promise<Listing>): Promise<void> {
    const earlier = this.heard;
    this.heard = new Set();
    const listing = await list();
    for (const path of earlier)
      if (!listing.has(path)) (this.series.has(folderSeriesOf(path)) ? this.had : this.unplaced).add(path);
    for (const oldest of this.unplaced) {
      if (this.unplaced.size <= MOST_UNPLACED) break;
      this.unplaced.delete(oldest);
    }
  }

  readonly rotatedIn = (listing: Listing): string[] => [...this.had].filter((path) => !listing.has(path));

  /** A checkpoint has taken note that these are gone. */
  forget(rotated: string[], now: Listing): void {
    for (const path of rotated) if (!now.has(path)) this.had.delete(path);
  }

  close(): void {
    this.isClosed = true;
    for (const watcher of this.watchers.values()) watcher.close();
  }

  private noteSeries(key: string): void {
    if (this.series.has(key)) return;
    this.series.add(key);
    for (const path of this.unplaced) {
      if (folderSeriesOf(path) !== key) continue;
      this.unplaced.delete(path);
      this.had.add(path);
    }
  }

  private watchFolder(folder: string): void {
    this.watchers.get(folder)?.close();
    this.watchers.delete(folder);
    if (this.isClosed || this.watchers.size === MOST_WATCHED_FOLDERS) return;
    const hear = (event: string, rawName: Buffer | null): void => {
      const name = event === 'rename' && rawName ? nameFromBytes(rawName) : '';
      if (isNumberedSave(name)) this.heard.add(folder ? `${folder}/${name}` : name);
    };
    try {
      const watcher = watch(pathOnDisk(this.outputDir, folder), 'buffer', hear).on('error', () => {});
      this.watchers.set(folder, watcher);
    } catch {
      // The folder has gone, or the system is out of watches. Listings still find every save that lasts.
    }
  }
}
