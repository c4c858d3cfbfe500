import { createHash } from 'node:crypto';
import { mkdir, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { quoted } from '../../../shared/runtime/file-names.js';
import { forEachSliced, inParallel } from '../../../shared/runtime/loops.js';
import { pause } from '../../../shared/runtime/waiting.js';
import { type Found, hasSameStamp, type Listing, look } from '../files/listing.js';
import { contentOf, OutputMoved, openListed } from '../files/read-listed.js';
import { inspect } from './file-formats.js';
import { BESIDE_A_DATABASE, newestFiles, openAmong } from './file-roles.js';
import { CLOCK_TICK_MS } from './save-rhythm.js';
import type { SaveWatcher, WatchedScript } from './save-watcher.js';
import { describe } from './unfinished-files.js';

const TRIES_AT_PROGRESS = 5;
const WARNINGS_KEPT = 5;
const COPIED_AS_IT_WAS = 'so it was copied as it was and may be inconsistent.';

export interface LastCopy {
  found: Found;
  sha256: string | undefined;
}

export interface SelectionParts {
  folder: string;
  watcher: SaveWatcher;
  lastCopyOf: (path: string) => LastCopy | undefined;
  /** A folder for copies, which is the caller's to remove. */
  scratch: string;
  signal: AbortSignal;
}

/** What goes into one checkpoint: the listed output, but for the files whose bytes on disk will not do. */
export class Selection {
  readonly listing: Map<string, Found>;
  private readonly remarks: string[] = [];
  private readonly copies = new Map<string, Found>();
  private readonly kept = new Set<string>();
  private copiesMade = 0;

  constructor(
    listing: Listing,
    private readonly parts: SelectionParts,
  ) {
    this.listing = new Map(listing);
  }

  get warnings(): string[] {
    return this.remarks.slice(0, WARNINGS_KEPT);
  }

  readonly open = (found: Found): Promise<number> => {
    const copy = this.copies.get(found.path);
    return copy ? openListed(this.parts.scratch, copy) : openListed(this.parts.folder, found);
  };

  /** Whether the file on disk has the listed bytes, and is not expected to change while it is copied. */
  readonly staysPut = ({ path }: Found): boolean =>
    !this.kept.has(path) && !this.parts.watcher.roles.isBackground(path);

  /** Returns a warning for the job, if anything had to be left out. */
  leaveOutUnreadable(): string | undefined {
    const [first, ...more] = [...this.listing.values()].filter(({ type }) => type === 'unreadable');
    if (!first) return undefined;
    const which = more.length > 0 ? `${quoted(first.path)} and ${more.length} more` : quoted(first.path);
    const warning = `The worker is not allowed to read ${which}, so checkpoints go without.`;
    this.remarks.push(warning);
    return warning;
  }

  /** For the files that the script has gone on without finishing. */
  mendPassedOver(): void {
    for (const file of this.parts.watcher.roles.unfinishedWith('passed over')) {
      const { path } = file.found;
      const wasWhole = this.parts.watcher.roles.history.sizeOf(path) > 0;
      if (file.isCutShort && (wasWhole || file.isOpen)) this.keepLastCopy(path, describe(file));
      else {
        const state = file.isOpen ? `${quoted(path)} stays open for writing` : describe(file);
        this.remarks.push(`${state}, ${COPIED_AS_IT_WAS}`);
      }
    }
  }

  /** Copies small files that may be rewritten at any moment, each between two of its rewrites. */
  async copyProgress(files: Found[], script: WatchedScript | null): Promise<void> {
    let left = newestFiles(files).map(({ path }) => path);
    for (let tries = 0; left.length > 0 && tries < (script ? TRIES_AT_PROGRESS : 1); tries++) {
      if (tries > 0) await pause(CLOCK_TICK_MS, this.parts.signal);
      const failed: string[] = [];
      for (const path of left) if (!(await this.copyIfWhole(path, script))) failed.push(path);
      left = failed;
    }
    for (const path of left) this.keepLastCopy(path, `${quoted(path)} was being rewritten`);
  }

  /** A backup holds all that was committed, so the journal beside the database is left out. */
  async backUpDatabases(backUp: (path: string) => Promise<string | null>): Promise<void> {
    const { watcher, scratch } = this.parts;
    const databases: Found[] = [];
    await forEachSliced(this.listing.values(), (found) => {
      if (found.type === 'file' && watcher.roles.isDatabase(found.path)) databases.push(found);
    });
    for (const found of databases) {
      const backup = await backUp(found.path);
      const name = await this.nameForCopy();
      if (backup) await rename(backup, join(scratch, name));
      const copy = await look(scratch, name);
      if (copy?.type !== 'file') {
        this.remarks.push(`The database ${quoted(found.path)} could not be backed up, ${COPIED_AS_IT_WAS}`);
        continue;
      }
      this.useCopy({ ...found, size: copy.size, isLive: true }, copy);
      for (const end of BESIDE_A_DATABASE) this.listing.delete(found.path + end);
    }
  }

  /**
   * A write through a memory mapping may leave a file's times as they were. So a file that is or was open when it is
   * copied, or any if `all`, is compared with its last copy by content.
   */
  async compareByContent(all: boolean): Promise<void> {
    const { watcher, lastCopyOf, signal } = this.parts;
    const doubted: { found: Found; last: LastCopy; isLive: boolean }[] = [];
    await forEachSliced(this.listing.values(), (found) => {
      const { path } = found;
      if (found.type !== 'file' || this.kept.has(path)) return;
      const isLive = this.copies.has(path) ? Boolean(found.isLive) : watcher.roles.open.get(path) === false;
      const last = lastCopyOf(path);
      if (isLive) this.listing.set(path, { ...found, isLive });
      if (last && (all || isLive || last.found.isLive) && hasSameStamp(last.found, found))
        doubted.push({ found, last, isLive });
    });
    await inParallel(doubted, 4, signal, async ({ found, last, isLive }) => {
      const isSame = last.sha256 !== undefined && last.sha256 === (await this.hashOf(found));
      last.found.isLive = isLive || !isSame;
      this.listing.set(found.path, isSame ? last.found : { ...found, isLive });
    });
  }

  private async hashOf(found: Found): Promise<string> {
    const hash = createHash('sha256');
    for await (const chunk of contentOf(() => this.open(found), found)) {
      this.parts.signal.throwIfAborted();
      hash.update(chunk);
    }
    return hash.digest('hex');
  }

  private async copyIfWhole(path: string, script: WatchedScript | null): Promise<boolean> {
    const { folder, scratch, watcher } = this.parts;
    const found = await look(folder, path);
    if (found?.type !== 'file') return this.listing.delete(path);
    const name = await this.nameForCopy();
    try {
      await writeFile(
        join(scratch, name),
        contentOf(() => openListed(folder, found), found),
      );
    } catch (error) {
      if (error instanceof OutputMoved) return false;
      throw error;
    }
    const copy = (await look(scratch, name)) as Found;
    const inspection = await inspect(scratch, copy);
    const { history } = watcher.roles;
    if (!inspection || history.isCutShort(found, inspection, false)) return false;
    if (found.size === 0 && history.sizeOf(path) > 0) return false;
    const showsItsEnd = inspection.format === 'json' && !inspection.lacksEnd;
    const openFiles = showsItsEnd ? [] : ((await script?.filesOpenForWriting()) ?? []);
    const after = await look(folder, path);
    const isOpen = (await openAmong(new Map([[path, found]]), openFiles)).size > 0;
    if (isOpen || (after?.ino === found.ino && !hasSameStamp(found, after))) return false;
    this.useCopy(found, copy);
    return true;
  }

  private useCopy(found: Found, copy: Found): void {
    this.listing.set(found.path, found);
    this.copies.set(found.path, copy);
  }

  private keepLastCopy(path: string, why: string): void {
    const last = this.parts.lastCopyOf(path);
    if (last) this.listing.set(path, last.found);
    else this.listing.delete(path);
    this.kept.add(path);
    this.remarks.push(`${why}, so ${last ? 'this checkpoint has its last whole copy' : 'it was left out'}.`);
  }

  private async nameForCopy(): Promise<string> {
    await mkdir(this.parts.scratch, { recursive: true });
    return `copy-${++this.copiesMade}`;
  }
}
