import { descriptors, readAt } from '../../shared/checkpoint/descriptors.js';
import type { Found, Listing } from '../../shared/checkpoint/listing.js';
import { baseNameOf, quoted } from '../../shared/checkpoint/names.js';
import { forEachSliced } from '../../shared/runtime/loops.js';
import { KIB } from '../../shared/runtime/units.js';
import type { OpenFile } from '../process/script-process.js';
import { openListed } from './pack-sources.js';
import { SETTLE_MS } from './save-rhythm.js';

const SURELY_A_LOG = /\.(log(\.\d+)?|out|err|wandb)$|\.tfevents\.|^(log|stdout|stderr)(\.txt)?$/i;
const PERHAPS_A_LOG = /\.(txt|csv|tsv|jsonl|ndjson)$/i;
const TAIL_BYTES = 128;
const NEWLINE = 0x0a;
/** Bounds the reads of one look at a folder with very many new text files. */
const TAILS_PER_LOOK = 64;
/** However short the interval, a save may take this long. */
const LEAST_PATIENCE_MS = 5000;
const LONGEST_OPEN_MS = 15_000;
const FAST_BYTES_PER_MS = (256 * KIB) / 1000;

interface TextHistory {
  rewrites: number;
  /** Its last bytes, which an append leaves in place. */
  tail: Buffer | undefined;
}

interface Opening {
  since: number;
  first: Found;
  lastSize: number;
}

/** Tells the files of a save from those that neither block nor trigger a capture: logs, and files held open. */
export class FileRoles {
  private readonly logs = new Set<string>();
  private readonly heldOpen = new Set<string>();
  private readonly texts = new Map<string, TextHistory>();
  /** When each file that has lost all its content was first seen so. */
  private readonly emptied = new Map<string, number>();
  private openings = new Map<string, Opening>();
  private readonly patienceMs: number;

  constructor(
    private readonly folder: string,
    intervalMs: number,
  ) {
    this.patienceMs = Math.max(intervalMs, LEAST_PATIENCE_MS);
  }

  isLog(path: string): boolean {
    return this.logs.has(path);
  }

  isBackground(path: string): boolean {
    return this.logs.has(path) || this.heldOpen.has(path);
  }

  warnings(): string[] {
    return [...this.heldOpen]
      .slice(0, 5)
      .map(
        (path) =>
          `${quoted(path)} stays open for writing, so it was copied as it was and may be inconsistent.`,
      );
  }

  forget(path: string): void {
    this.logs.delete(path);
    this.texts.delete(path);
    this.emptied.delete(path);
  }

  async noteChanges(changed: Found[], before: Listing): Promise<void> {
    const candidates: Found[] = [];
    await forEachSliced(changed, (found) => {
      const emptiedAt = this.emptied.get(found.path);
      if (found.type === 'file' && (this.logs.has(found.path) || this.hasLogName(found.path)))
        candidates.push(found);
      else this.forget(found.path);
      const wasEmptied =
        found.type === 'file' && found.size === 0 && (emptiedAt || before.get(found.path)?.size);
      if (wasEmptied) this.emptied.set(found.path, emptiedAt ?? Date.now());
      else this.emptied.delete(found.path);
    });
    const withTails = candidates.length <= TAILS_PER_LOOK;
    for (const found of candidates) await this.noteChange(found, before.get(found.path), withTails);
  }

  /** Returns a file that is being saved, if there is one. */
  async noteOpenFiles(openFiles: OpenFile[], listing: Listing, now: number): Promise<Found | undefined> {
    const openings = new Map<string, Opening>();
    const byInode = new Map(openFiles.map((file) => [file.ino, file]));
    let beingSaved: Found | undefined;
    await forEachSliced(byInode.size > 0 ? listing.values() : [], (found) => {
      const open = byInode.get(found.ino);
      if (open?.dev !== found.dev) return;
      const known = this.openings.get(found.path);
      const continues = known?.first.ino === found.ino && found.size >= known.lastSize;
      const opening = continues ? known : { since: now, first: found, lastSize: 0 };
      opening.lastSize = found.size;
      openings.set(found.path, opening);

      const openMs = now - opening.since;
      if (open.append || (openMs >= SETTLE_MS && this.mayBeLog(found.path))) this.logs.add(found.path);
      if (this.logs.has(found.path)) return void this.heldOpen.delete(found.path);
      const growsFast = found.size - opening.first.size > FAST_BYTES_PER_MS * openMs;
      if (openMs >= this.patienceMs && !growsFast) this.heldOpen.add(found.path);
      if (!this.heldOpen.has(found.path)) beingSaved = found;
    });
    this.openings = openings;
    for (const path of this.heldOpen) if (!openings.has(path)) this.heldOpen.delete(path);
    return beingSaved ?? this.beingOpened(listing, now);
  }

  /** Opening a file to rewrite it empties it at once, but on a busy disk no descriptor shows until much later. */
  private beingOpened(listing: Listing, now: number): Found | undefined {
    for (const [path, since] of this.emptied) {
      if (now - since < LONGEST_OPEN_MS && !this.isBackground(path)) return listing.get(path);
      this.emptied.delete(path);
    }
    return undefined;
  }

  private hasLogName(path: string): boolean {
    return SURELY_A_LOG.test(baseNameOf(path)) || PERHAPS_A_LOG.test(path);
  }

  /** A resumed script often starts its logs afresh, once. Plain text is as often a save, so it is not forgiven that. */
  private mayBeLog(path: string): boolean {
    const forgiven = path.endsWith('.txt') && !/log/i.test(baseNameOf(path)) ? 0 : 1;
    return this.hasLogName(path) && (this.texts.get(path)?.rewrites ?? 0) <= forgiven;
  }

  private async noteChange(found: Found, before: Found | undefined, withTail: boolean): Promise<void> {
    const { path } = found;
    const history = this.texts.get(path) ?? { rewrites: 0, tail: undefined };
    this.texts.set(path, history);
    let appended = false;
    if (before && before.size > 0) {
      // A write moves the mtime a moment before the size, so a log may be seen changed and no longer than it was.
      const leastSize = this.logs.has(path) ? before.size : before.size + 1;
      const isLongEnough = before.ino === found.ino && found.size >= leastSize;
      const oldTail = isLongEnough && withTail ? history.tail : undefined;
      const tailNow = oldTail && (await this.tailOf(found, before.size));
      const tailStayed = Boolean(oldTail && tailNow?.equals(oldTail));
      // Only after a whole line: a counter that goes from 1 to 10 has not been appended to.
      appended = tailStayed && oldTail?.at(-1) === NEWLINE;
      if (!isLongEnough || (tailNow && !tailStayed)) {
        history.rewrites += 1;
        this.logs.delete(path);
      }
    }
    history.tail = withTail ? await this.tailOf(found, found.size) : undefined;
    if (this.mayBeLog(path) && (appended || SURELY_A_LOG.test(baseNameOf(path)))) this.logs.add(path);
  }

  private async tailOf(found: Found, end: number): Promise<Buffer | undefined> {
    const fd = await openListed(this.folder, found).catch(() => undefined);
    if (fd === undefined) return undefined;
    const length = Math.min(end, TAIL_BYTES);
    return readAt(fd, end - length, length).finally(() => descriptors.close(fd));
  }
}
