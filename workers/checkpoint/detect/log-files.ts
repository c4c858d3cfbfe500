import { descriptors, readAt } from '../../../shared/runtime/descriptors.js';
import { baseNameOf } from '../../../shared/runtime/file-names.js';
import { forEachSliced } from '../../../shared/runtime/loops.js';
import type { Found, Listing } from '../files/listing.js';
import { openListed } from '../files/read-listed.js';
import { LIKELY, likelihoodOfSave } from './save-names.js';

const SURELY_A_LOG = /\.(log(\.\d+)?|out|err|wandb|lock|pid)$|\.tfevents\.|^(log|stdout|stderr)(\.txt)?$/i;
const PERHAPS_A_LOG = /\.(txt|csv|tsv|jsonl|ndjson)$/i;
const TAIL_BYTES = 128;
const NEWLINE = 0x0a;
/** Bounds the reads of one look at a folder with very many new text files. */
const TAILS_PER_LOOK = 64;

interface TextHistory {
  rewrites: number;
  /** Its last bytes, which an append leaves in place. */
  tail: Buffer | undefined;
}

/** The files that only grow at their end, so that any beginning of one is a fair copy. */
export class LogFiles {
  private readonly logs = new Set<string>();
  private readonly texts = new Map<string, TextHistory>();

  constructor(private readonly folder: string) {}

  /** A table that is open may be a log that is still in its writer's buffer. */
  has(path: string, isOpen: boolean): boolean {
    return this.logs.has(path) || (isOpen && this.mayBeLog(path) && likelihoodOfSave(path) < LIKELY);
  }

  get paths(): Iterable<string> {
    return this.logs;
  }

  add(path: string): void {
    this.logs.add(path);
  }

  forget(path: string): void {
    this.logs.delete(path);
    this.texts.delete(path);
  }

  async noteChanges(changed: Found[], before: Listing): Promise<void> {
    const candidates: Found[] = [];
    await forEachSliced(changed, (found) => {
      if (found.type === 'file' && (this.logs.has(found.path) || this.hasLogName(found.path)))
        candidates.push(found);
      else this.forget(found.path);
    });
    const withTails = candidates.length <= TAILS_PER_LOOK;
    for (const found of candidates) await this.noteChange(found, before.get(found.path), withTails);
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
