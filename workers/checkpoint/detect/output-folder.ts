import { realpath } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { forEachSliced } from '../../../shared/runtime/loops.js';
import type { PathTest } from '../files/exclude.js';
import { type Found, hasSameStamp, hasVanished, type Listing, listFolder, look } from '../files/listing.js';

/** Up to this many entries, listing everything is as cheap as a glance. */
const GLANCE_ENTRIES = 48;
/** A full listing costs about 30 microseconds an entry, so these keep it under 1% and near 10% of a core. */
const IDLE_MS_PER_ENTRY = 4;
const BUSY_MS_PER_ENTRY = 0.25;
/** Half of the time that a save needs to settle, so that it delays no checkpoint. */
const AT_REST_GLANCE_MS = 1000;

export interface OutputFolderOptions {
  jobDir: string;
  outputDir: string;
  excluded: PathTest;
  /** Baton's own files, in case they lie inside. */
  ownPaths: string[];
  maxFiles: number;
}

/** Lists the output folder, and knows when a large one is worth listing again. */
export class OutputFolder {
  private readonly excluded: PathTest;
  private latest: Listing = new Map();
  private listedAt = 0;
  private glancedAt = 0;
  /** The top folders and the most recently changed entries: where the next save will most likely show. */
  private likely: Found[] = [];

  constructor(private readonly options: OutputFolderOptions) {
    const own = new Set(options.ownPaths.map((path) => relative(options.outputDir, path)));
    this.excluded = (path) => own.has(path) || options.excluded(path);
  }

  get path(): string {
    return this.options.outputDir;
  }

  async list(signal: AbortSignal): Promise<Listing> {
    await this.refuseLinkedFolder();
    const top = this.latest.size > GLANCE_ENTRIES ? await look(this.path, '.') : undefined;
    const { maxFiles } = this.options;
    this.latest = await listFolder(this.path, {
      excluded: this.excluded,
      previous: this.latest,
      maxFiles,
      signal,
    });
    this.listedAt = performance.now();
    this.likely = top ? [top, ...(await likelyToChange(this.latest))] : [];
    return this.latest;
  }

  get msSinceListed(): number {
    return performance.now() - this.listedAt;
  }

  async isWorthListing(
    { expectsNews, isAtRest }: { expectsNews: boolean; isAtRest: boolean },
    isBackground: (path: string) => boolean,
  ): Promise<boolean> {
    const idleMs = this.msSinceListed;
    if (idleMs < (this.latest.size - GLANCE_ENTRIES) * BUSY_MS_PER_ENTRY) return false;
    if (expectsNews || this.likely.length === 0 || idleMs >= this.latest.size * IDLE_MS_PER_ENTRY)
      return true;
    if (isAtRest && performance.now() - this.glancedAt < AT_REST_GLANCE_MS) return false;
    this.glancedAt = performance.now();
    const watched = this.likely.filter(({ path }) => !isBackground(path));
    const now = await Promise.all(watched.map(({ path }) => look(this.path, path)));
    return watched.some((before, index) => !now[index] || !hasSameStamp(before, now[index]));
  }

  /** A link in place of the folder could lead to anything that the worker can read. */
  private async refuseLinkedFolder(): Promise<void> {
    const { jobDir, outputDir } = this.options;
    try {
      const [job, output] = await Promise.all([realpath(jobDir), realpath(outputDir)]);
      if (output === join(job, relative(jobDir, outputDir))) return;
    } catch (error) {
      if (hasVanished(error)) return;
      throw error;
    }
    throw new Error(
      'the output folder is a symbolic link, and links are never followed; set output_dir to the real folder',
    );
  }
}

async function likelyToChange(listing: Listing): Promise<Found[]> {
  const topFolders: Found[] = [];
  let recent: Found[] = [];
  let oldestKept = 0;
  const trim = (): void => {
    recent = recent.sort((a, b) => b.ctimeMs - a.ctimeMs).slice(0, GLANCE_ENTRIES / 2);
    oldestKept = recent.at(-1)?.ctimeMs ?? 0;
  };
  await forEachSliced(listing.values(), (found) => {
    if (found.type === 'folder' && topFolders.length < GLANCE_ENTRIES / 4) topFolders.push(found);
    else if (found.ctimeMs > oldestKept && recent.push(found) > 4 * GLANCE_ENTRIES) trim();
  });
  trim();
  return [...topFolders, ...recent];
}
