import { renameSync } from 'node:fs';
import { mkdir, utimes } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { MOST_KEYS_OF_A_KIND, outputKey } from '../../shared/contracts/cache-keys.js';
import { randomToken, sha256Hex } from '../../shared/contracts/ids.js';
import { unlessAborted } from '../../shared/runtime/waiting.js';
import { type Entry, finishEntry, labelEntry, type Notes, RECORD_FILE, readEntry } from './cache-entry.js';
import { measureTree, namesIn, removeTree } from './folders.js';
import { freeBytes, RESERVED_DISK_BYTES } from './free-space.js';
import { ReusableOutputs } from './reusable-outputs.js';
import { namedProcessLives, nameWithProcess } from './run-lock.js';
import { type Evictable, ToolFolder } from './tool-folder.js';
import type { WorkFolder } from './work-folder.js';

export type { Notes };

const TRIM_DELAY_MS = 1000;
const REVIEW_OUTPUTS_MS = 1000;
const HUGGING_FACE_FOLDER = /^huggingface(-[0-9a-f]+)?$/;

export interface Recipe {
  /** Everything that decides the content. Only its hash is kept. */
  identity: unknown[];
  /** Fills an empty folder, and returns what to remember about it. */
  build(folder: string): Promise<Notes>;
  isCurrent?(notes: Notes): Promise<boolean>;
  /** Jobs can write to it, though they should not: make it again if one has. */
  unprotected?: boolean;
  onWait(): void;
}

export interface CachePin {
  folder: string;
  notes: Notes;
  reused: boolean;
  /** Has the worker report this key for as long as it has the entry. See cache-keys.ts. */
  label(key: string | undefined): void;
  release(): void;
}

/**
 * Environments, inputs and downloads, kept within a size by evicting what has been unused the longest.
 * Other workers may share the folder, so whatever is being built or used is pinned there.
 */
export class Cache {
  /** What pip and uv have downloaded. */
  readonly packages: ToolFolder;
  readonly outputs: ReusableOutputs;
  /** By name. */
  private readonly huggingFaceFolders = new Map<string, ToolFolder>();
  /** By folder. */
  private readonly entries = new Map<string, Entry>();
  private readonly turns = new Map<string, Promise<unknown>>();
  private trimming: Promise<void> = Promise.resolve();
  private trimTimer: NodeJS.Timeout | undefined;
  private reviewTimer: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(
    private readonly work: WorkFolder,
    private readonly limitBytes: number,
  ) {
    this.packages = new ToolFolder(join(work.cacheDir, 'packages'), work, [], () => this.trimSoon());
    this.outputs = new ReusableOutputs(work, () => this.trimSoon());
  }

  /** One user's HF_HOME. Jobs have no owner where there are no tokens. */
  huggingFace(owner?: string): ToolFolder {
    return this.huggingFaceFolder(owner ? `huggingface-${sha256Hex(owner).slice(0, 32)}` : 'huggingface');
  }

  /** Takes over what earlier runs finished, and deletes what they did not. */
  async load(): Promise<void> {
    await Promise.all([this.scan(), this.outputs.review()]);
    this.trimSoon();
    this.reviewTimer = setInterval(() => this.outputs.review(), REVIEW_OUTPUTS_MS).unref();
  }

  /** The keys of what was used last. They are sorted, so that the worker's offer changes only with its cache. */
  keys(): string[] {
    const entries = [...this.entries.values()].sort((a, b) => b.usedAt - a.usedAt);
    const labels = new Set(entries.flatMap(({ key, label }) => (key && label) || []));
    const jobIds = this.outputs.jobIds.slice(0, MOST_KEYS_OF_A_KIND);
    return [...jobIds.map(outputKey), ...[...labels].slice(0, MOST_KEYS_OF_A_KIND)].sort();
  }

  /** One caller builds while the others wait. If it fails or is cancelled, the next one builds. */
  async acquire(recipe: Recipe, signal: AbortSignal): Promise<CachePin> {
    const key = sha256Hex(JSON.stringify(recipe.identity));
    if (this.turns.has(key) && !this.find(key)) recipe.onWait();
    for (let turn = this.turns.get(key); turn; turn = this.turns.get(key)) await unlessAborted(turn, signal);
    signal.throwIfAborted();
    const pin = this.reuseOrBuild(key, recipe).finally(() => this.turns.delete(key));
    this.turns.set(
      key,
      pin.catch(() => {}),
    );
    return pin;
  }

  /** Evicts, if that helps, until `bytes` more fit on the disk. Returns how many do. */
  async makeRoom(bytes: number): Promise<number> {
    if ((await this.room()) < bytes) await this.trim(bytes);
    return Math.max(0, await this.room());
  }

  async close(): Promise<void> {
    this.closed = true;
    clearTimeout(this.trimTimer);
    clearInterval(this.reviewTimer);
    await this.trimming;
  }

  private get entriesDir(): string {
    return join(this.work.cacheDir, 'entries');
  }

  private huggingFaceFolder(name: string): ToolFolder {
    const folder =
      this.huggingFaceFolders.get(name) ??
      new ToolFolder(join(this.work.cacheDir, name), this.work, ['hub', 'datasets'], () => this.trimSoon());
    this.huggingFaceFolders.set(name, folder);
    return folder;
  }

  private async room(): Promise<number> {
    return (await freeBytes(this.work.root)) - RESERVED_DISK_BYTES;
  }

  /** Brings the list of entries in line with the disk. Returns the folders that hold no finished entry. */
  private async scan(): Promise<string[]> {
    const known = new Set(this.entries.keys());
    const unfinished: string[] = [];
    for (const name of await namesIn(this.entriesDir)) {
      const folder = join(this.entriesDir, name);
      if (known.delete(folder)) continue;
      try {
        const entry = await readEntry(folder);
        if (!this.entries.has(folder)) this.entries.set(folder, entry);
      } catch {
        unfinished.push(folder);
      }
    }
    for (const gone of known) this.entries.delete(gone);
    return unfinished;
  }

  private isPinned(folder: string): boolean {
    return this.work.isPinned(basename(folder));
  }

  private find(key: string): Entry | undefined {
    return [...this.entries.values()].findLast((entry) => entry.key === key);
  }

  private async reuseOrBuild(key: string, recipe: Recipe): Promise<CachePin> {
    const found = this.find(key);
    if (found) {
      const pin = this.pin(found, true);
      let good = false;
      try {
        good = (await this.isIntact(found, recipe)) && (await (recipe.isCurrent?.(found.notes) ?? true));
      } finally {
        if (!good) pin.release();
      }
      if (good) return pin;
      // Jobs that use it keep it; no new one gets it.
      found.key = '';
      await removeTree(join(found.folder, RECORD_FILE));
    }
    const folder = join(this.entriesDir, nameWithProcess());
    const unpin = this.work.pin(basename(folder));
    try {
      await mkdir(join(folder, 'data'), { recursive: true });
      const notes = await recipe.build(join(folder, 'data'));
      const entry = await finishEntry(folder, key, notes);
      this.entries.set(folder, entry);
      this.trimSoon();
      return this.pin(entry, false);
    } catch (error) {
      await removeTree(folder);
      throw error;
    } finally {
      unpin();
    }
  }

  private async isIntact(entry: Entry, { unprotected }: Recipe): Promise<boolean> {
    const now = new Date();
    try {
      await utimes(join(entry.folder, RECORD_FILE), now, now);
    } catch {
      return false;
    }
    if (entry.checked && !unprotected) return true;
    const { files, bytes, changedAt } = await measureTree(join(entry.folder, 'data'));
    entry.checked = unprotected
      ? files === entry.files && bytes === entry.bytes && changedAt === entry.changedAt
      : files >= entry.files && bytes >= entry.bytes;
    return entry.checked;
  }

  private pin(entry: Entry, reused: boolean): CachePin {
    const unpin = this.work.pin(basename(entry.folder));
    const release = (): void => {
      unpin();
      entry.usedAt = Date.now();
      this.trimSoon();
    };
    const label = (key: string | undefined): void => labelEntry(entry, key);
    return { folder: join(entry.folder, 'data'), notes: entry.notes, reused, label, release };
  }

  private trimSoon(): void {
    if (this.closed) return;
    this.trimTimer ??= setTimeout(() => {
      this.trimTimer = undefined;
      void this.trim(0);
    }, TRIM_DELAY_MS).unref();
  }

  private trim(wantedBytes: number): Promise<void> {
    this.trimming = this.trimming.then(() => this.evict(wantedBytes)).catch(() => {});
    return this.trimming;
  }

  private async evict(wantedBytes: number): Promise<void> {
    // A worker of the first release pins nothing, so what it is building is known only by its name.
    const abandoned = (await this.scan()).filter((folder) => !namedProcessLives(basename(folder)));
    const outdated = [...this.entries.values()].filter(({ key }) => !key).map(({ folder }) => folder);
    for (const folder of [...abandoned, ...outdated]) if (!this.isPinned(folder)) await this.discard(folder);
    const all = await this.evictables();
    const sum = (items: Evictable[]): number => items.reduce((total, item) => total + item.bytes, 0);
    const lacking = wantedBytes - (await this.room());
    const helps = lacking <= sum(all.filter((item) => !item.inUse()));
    let excess = Math.max(sum(all) - this.limitBytes, helps ? lacking : 0);
    for (const item of all.sort((a, b) => a.usedAt - b.usedAt)) {
      if (excess <= 0) return;
      if (item.inUse()) continue;
      // The next job of a sweep is about to want it, even if it is larger than the whole cache.
      if (lacking <= 0 && Math.abs(Date.now() - item.usedAt) < TRIM_DELAY_MS) return this.trimSoon();
      excess -= item.bytes;
      item.bytes = 0;
      await this.discard(item.path);
    }
  }

  /** Out of everyone's reach before the first `await`, so that no job starts on something half deleted. */
  private async discard(path: string): Promise<void> {
    const wasEntry = this.entries.delete(path);
    const doomed = join(this.work.runDir, `evicted-${randomToken()}`);
    try {
      renameSync(path, doomed);
      // Another worker may have pinned it, and found it whole, since this one looked.
      if (wasEntry && this.isPinned(path)) return renameSync(doomed, path);
    } catch {
      await removeTree(path);
    }
    await removeTree(doomed);
  }

  private async evictables(): Promise<Evictable[]> {
    const all = [...(await this.outputs.parts()), ...(await this.packages.parts())];
    for (const name of await namesIn(this.work.cacheDir))
      if (HUGGING_FACE_FOLDER.test(name)) all.push(...(await this.huggingFaceFolder(name).parts()));
    for (const entry of this.entries.values()) {
      all.push({
        path: entry.folder,
        bytes: entry.bytes,
        usedAt: entry.usedAt,
        inUse: () => this.isPinned(entry.folder),
      });
    }
    return all;
  }
}
