import { join } from 'node:path';
import { outlastOutage } from '../../shared/runtime/waiting.js';
import { stakesAmong } from '../checkpoint/capture-parts.js';
import type { FinalOptions } from '../checkpoint/checkpoints.js';
import { changesBetween, holdsContent } from '../checkpoint/detect/changes.js';
import { type Found, hasSameStamp, type Listing } from '../checkpoint/files/listing.js';
import { finalCapture, type ScriptEnding, whatWasLeft } from '../checkpoint/final-checkpoint.js';
import { GrownLogs, type LogsOrder, type StoredLogs } from '../checkpoint/grown-logs.js';
import type { Persist } from '../checkpoint/pack/upload.js';
import { isWorthALook, pollMsOf } from '../checkpoint/polling.js';
import { NotSettled, type RunningParts, Spooler } from '../checkpoint/spooler.js';
import type { NumberedSaves } from './numbered-saves.js';
import {
  type Copied,
  type CopyTerms,
  type Item,
  itemOf,
  type Outline,
  type PartLook,
  type PartService,
  type StoredPart,
  type UploadOrder,
} from './part.js';
import type { PartQueue } from './part-queue.js';
import { SaveBeats } from './save-beats.js';

/** Does with one member's output what rank 0 asks. */
export class MemberPart implements PartService {
  /** Set once its script has ended. */
  final: (FinalOptions & { how: ScriptEnding }) | undefined;
  private readonly spooler: Spooler;
  private readonly beats = new SaveBeats();
  private readonly logs: GrownLogs;
  private storingLogs = new AbortController();
  private seen: Listing;
  private copied: Listing = new Map();
  private version = 0;
  /** A commit that has been copied, and not answered. */
  private held: Found | undefined;
  private answering: Promise<void> = Promise.resolve();

  constructor(
    private readonly parts: RunningParts,
    private readonly queue: PartQueue,
    private readonly numberedSaves: NumberedSaves,
    private readonly isDone: () => boolean,
  ) {
    this.spooler = new Spooler(parts);
    this.logs = new GrownLogs(parts, queue.firstPack);
    this.seen = parts.watcher.listing;
  }

  async look(isUrgent: boolean): Promise<PartLook> {
    const { watcher, commitFile } = this.parts;
    await this.answering;
    const hasCommit = await this.isNewCommit(await commitFile.find());
    if (isUrgent || (await isWorthALook(this.parts, false)))
      await this.numberedSaves.noteMissedBy(this.listAgain);
    await this.noteNews();
    const { unsettled, listing, beingSaved } = watcher;
    const { written, removed } = await changesBetween(this.queue.captured, listing);
    const now = Date.now();
    return {
      ...stakesAmong(written, watcher),
      hasCommit,
      unsettled: unsettled && {
        why: unsettled.why,
        stuckMs: now - (unsettled.stuckSince ?? now),
        isWriting: beingSaved !== undefined,
      },
      hasChanges: written.length + removed.length > 0,
      isEmpty: !holdsContent(listing),
      isDone: this.isDone(),
      changedMsAgo: now - watcher.changedAt,
      version: this.version,
      beat: this.beats.beat,
      pollMs: pollMsOf(watcher),
    };
  }

  async outline(): Promise<Outline> {
    const { listing, roles } = this.parts.watcher;
    const { written, removed } = await changesBetween(this.queue.committed, listing);
    return {
      written: written.flatMap(({ path, type, mode, mtimeUs: mtime_us }) =>
        type === 'other' || type === 'unreadable'
          ? []
          : { path, type, mode, mtime_us, isBackground: roles.isBackground(path) },
      ),
      removed: removed.map(({ path }) => path),
      rotated: this.numberedSaves.rotatedIn(listing),
    };
  }

  async copy({ copy, terms }: { copy: number; terms: CopyTerms }): Promise<Copied> {
    const { spooler, parts } = this;
    if (terms === 'commit') await this.takeCommit();
    const request = (terms === 'commit' && this.held) || { ctimeMs: Date.now() };
    try {
      await (terms === 'settled' ? spooler.spoolSettled(undefined) : spooler.spoolCommitted(request));
    } catch (error) {
      if (!(error instanceof NotSettled)) throw error;
      return { problem: error.message };
    }
    this.copied = parts.watcher.listing;
    await this.noteNews();
    const { written } = await changesBetween(this.queue.captured, this.copied);
    const { hasSave } = stakesAmong(written, parts.watcher);
    return { addsSomething: this.queue.file(copy, this.numberedSaves.rotatedIn), hasSave };
  }

  async takeCommit(): Promise<void> {
    this.held = await this.parts.commitFile.find();
  }

  async confirm(): Promise<boolean> {
    const { watcher, script, signal } = this.parts;
    await watcher.observe(script, signal, true);
    const { written, removed } = await changesBetween(this.copied, watcher.listing);
    return [...written, ...removed].every(({ path }) => watcher.roles.isBackground(path));
  }

  keep({ copy, round }: { copy: number | undefined; round: number }): void {
    this.queue.keep(copy, round);
  }

  drop(copy: number): void {
    this.queue.drop(copy);
  }

  answer(): Promise<void> {
    this.answering = this.removeCommitFile().catch(() => {});
    return this.answering;
  }

  async upload(order: UploadOrder): Promise<StoredPart> {
    const { problems } = this.parts;
    this.storingLogs.abort();
    const waitOutOutages: Persist = (write, signal) =>
      outlastOutage(write, signal, ({ message }) => problems.set('upload', message));
    const part = await this.queue.upload(order, this.final?.persist ?? waitOutOutages);
    problems.set('upload', null);
    return part;
  }

  settle({ isCommitted, doubt, hasSave = false }: Parameters<PartService['settle']>[0]): void {
    const capture = this.queue.settle(isCommitted, doubt);
    this.queue.savedAnything ||= hasSave;
    this.numberedSaves.forget(capture?.rotated ?? [], this.seen);
    if (capture && hasSave)
      this.parts.options.onSave?.(capture.save ?? { at: Date.now(), files: [] }, 'committed');
  }

  areLogsDue({ lastId }: Pick<LogsOrder, 'lastId'>): Promise<boolean> {
    return this.logs.areDue(lastId);
  }

  async storeLogs(order: LogsOrder): Promise<StoredLogs<Item>> {
    this.storingLogs.abort();
    this.storingLogs = new AbortController();
    const signal = AbortSignal.any([this.parts.signal, this.storingLogs.signal]);
    const { logs, uploadedBytes } = await this.logs.store(order, signal);
    return { logs: logs.map(itemOf), uploadedBytes };
  }

  ending(): ScriptEnding | undefined {
    return this.final?.how;
  }

  async copyLeft({ copy, how }: Parameters<PartService['copyLeft']>[0]): Promise<Copied> {
    const left = await whatWasLeft(this.parts, how);
    if (!left) return { problem: 'what its script left is not a whole save' };
    const capture = await finalCapture(this.parts, how, left, this.final?.leftMs ?? 0);
    const spool = join(this.parts.options.spoolDir, 'final');
    return {
      addsSomething: this.queue.file(copy, this.numberedSaves.rotatedIn, capture && { ...capture, spool }),
    };
  }

  /** A miscount would join different steps from then on, and creating the file may change its times twice. */
  private async isNewCommit(request: Found | undefined): Promise<boolean> {
    if (!request || !this.held) return request !== undefined;
    return !hasSameStamp(this.held, request) && !(await this.confirm());
  }

  private async removeCommitFile(): Promise<void> {
    const { commitFile } = this.parts;
    const request = await commitFile.find();
    if (this.held && request && !(await this.isNewCommit(request))) await commitFile.answer(request);
    this.held = undefined;
  }

  private readonly listAgain = async (): Promise<Listing> => {
    const { watcher, script, signal } = this.parts;
    await watcher.observe(script, signal);
    await this.noteNews();
    return watcher.listing;
  };

  private async noteNews(): Promise<void> {
    const { watcher } = this.parts;
    const { listing } = watcher;
    if (listing === this.seen) return;
    const { written, removed } = await changesBetween(this.seen, listing);
    this.seen = listing;
    if (written.length + removed.length > 0) this.version++;
    this.beats.note(written, watcher);
    this.numberedSaves.noteListed(written);
  }
}
