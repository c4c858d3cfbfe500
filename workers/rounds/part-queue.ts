import { join } from 'node:path';
import { PACKS_PER_RANK, rankOfPack } from '../../shared/contracts/members.js';
import { movableTarget } from '../../shared/runtime/file-names.js';
import { CaptureQueue, removeSpool, type Spool, type SpooledCapture } from '../checkpoint/capture-queue.js';
import { changesBetween } from '../checkpoint/detect/changes.js';
import type { Selection } from '../checkpoint/detect/selection.js';
import { type Found, isUnchanged, type Listing } from '../checkpoint/files/listing.js';
import type { CheckpointerOptions } from '../checkpoint/options.js';
import type { PlannedPack } from '../checkpoint/pack/pack-plan.js';
import { type StoredFile, type StoredFiles, storedCopyOf } from '../checkpoint/pack/stored-state.js';
import { type Persist, storedFileOf, uploadPacks, warningsAbout } from '../checkpoint/pack/upload.js';
import { type Item, itemOf, type StoredPart, type UploadOrder } from './part.js';

export interface PartCapture extends SpooledCapture {
  rotated: string[];
}

interface Uploading {
  capture: PartCapture;
  added: StoredFiles;
  abandon: AbortController;
}

/** One member's captures. Rank 0 says which are kept, and when each is uploaded, so that all members do alike. */
export class PartQueue extends CaptureQueue<Uploading> {
  declare protected waiting: PartCapture | undefined;
  private waitingRound: number | undefined;
  private spooled: SpooledCapture | undefined;
  private readonly copies = new Map<number, PartCapture>();
  /** What the script found in its folder and this job has not stored, until the first checkpoint. */
  private foundUnstored: Found[] = [];
  /** The same, where rank 0 stores it, or only this node's set-up made it. */
  private readonly leftToOthers = new Map<string, Found>();
  /** Of another job's checkpoint, each rank stores its own version anew. */
  private ownPaths = new Set<string>();

  constructor(
    options: CheckpointerOptions,
    private readonly rank: number,
  ) {
    super(options);
  }

  /** Call it once `committed` is what the script finds. */
  noteStart(): void {
    const entries = this.options.restored?.manifest.entries ?? [];
    this.ownPaths = new Set(
      entries.flatMap((entry) => (entry.type !== 'folder' && entry.own ? entry.path : [])),
    );
    for (const found of this.committed.values()) {
      if (storedCopyOf(this.stored, found)) continue;
      if (this.rank === 0 || this.ownPaths.has(found.path)) this.foundUnstored.push(found);
      else this.leftToOthers.set(found.path, found);
    }
  }

  get firstPack(): number {
    return this.rank * PACKS_PER_RANK + 1;
  }

  override get owesCapture(): boolean {
    return this.captured === this.committed && this.foundUnstored.some(({ type }) => type === 'file');
  }

  async add(selection: Selection, spool: Spool): Promise<void> {
    this.spooled = await spool(await this.plan(selection));
  }

  override plan({ listing, staysPut }: Pick<Selection, 'listing' | 'staysPut'>): Promise<PlannedPack[]> {
    const isLeft = (found: Found): boolean => isUnchanged(this.leftToOthers.get(found.path), found);
    return super.plan({
      listing:
        this.leftToOthers.size > 0 ? new Map([...listing].filter(([, found]) => !isLeft(found))) : listing,
      // Every member has the restored files, and only one need move each to a new pack.
      staysPut: (found) => staysPut(found) && this.rankThatStored(found) === this.rank,
    });
  }

  private rankThatStored({ path }: Found): number {
    const place = this.stored.get(path)?.place;
    // A large file may share blocks with those of other ranks, but its last block is most often its own.
    return rankOfPack((place && ('blocks' in place ? place.blocks.at(-1) : place))?.pack.key ?? '');
  }

  /** Files what was last added, or else `capture`, as that copy. False if there is none. */
  file(copy: number, rotatedIn: (listing: Listing) => string[], capture = this.spooled): boolean {
    this.spooled = undefined;
    if (capture) this.copies.set(copy, { ...capture, rotated: rotatedIn(capture.listing) });
    return capture !== undefined;
  }

  keep(copy: number | undefined, round: number): void {
    const capture = this.copies.get(copy ?? Number.NaN);
    this.copies.delete(copy ?? Number.NaN);
    this.waitingRound = round;
    if (!capture) return;
    this.dropWaiting();
    this.waiting = capture;
  }

  drop(copy: number): void {
    const capture = this.copies.get(copy);
    this.copies.delete(copy);
    if (capture) void removeSpool(capture.spool);
  }

  async upload({ round, checkpointId: id, livePacks }: UploadOrder, persist: Persist): Promise<StoredPart> {
    if (round !== this.waitingRound) throw new Error('its part of that round was dropped');
    const capture = this.waiting ?? this.unchanged();
    const current: Uploading = { capture, added: new Map(), abandon: new AbortController() };
    [this.current, this.waiting, this.waitingRound] = [current, undefined, undefined];
    const { store, jobId } = this.options;
    const signal = AbortSignal.any([this.options.signal, current.abandon.signal]);
    const base = { parent: this.stored, livePacks: new Set(livePacks) };
    const { stored, bytes } = await this.measured(capture, persist, (capture, persist) =>
      uploadPacks(capture, { store, jobId, id, ...base, signal, persist }, this.firstPack),
    );
    current.added = stored;
    return { ...(await this.describe(current)), uploadedBytes: bytes };
  }

  /** What waits behind a round that failed may point into it, and so goes too. */
  settle(isCommitted: boolean, doubt: number | undefined): PartCapture | undefined {
    const { current } = this;
    this.current = undefined;
    current?.abandon.abort();
    if (current) void removeSpool(current.capture.spool);
    if (!isCommitted || !current) return void this.dropWaiting();
    const stored = new Map<string, StoredFile>();
    for (const found of current.capture.listing.values()) {
      const file = current.added.get(found.path) ?? storedCopyOf(this.stored, found);
      if (file) stored.set(found.path, file);
    }
    [this.stored, this.committed, this.committedDoubt] = [stored, current.capture.listing, doubt];
    this.foundUnstored = [];
    return current.capture;
  }

  private dropWaiting(): void {
    if (this.waiting) void removeSpool(this.waiting.spool);
    this.waiting = undefined;
  }

  /** The manifest names only rank 0's output folder, so another's absolute links could not be mended later. */
  private targetOf({ path, target = '' }: Found): string {
    const { outputDir, visibleOutputDir = outputDir } = this.options;
    return this.rank === 0 ? target : movableTarget(path, target, visibleOutputDir);
  }

  private unchanged(): PartCapture {
    const { committed: listing, committedDoubt: doubt } = this;
    return {
      listing,
      doubt,
      sources: [],
      rotated: [],
      warnings: [],
      spool: join(this.options.spoolDir, 'unchanged'),
      spoolMs: 0,
      resumable: true,
      newSave: false,
    };
  }

  private async describe({ capture, added }: Uploading): Promise<Omit<StoredPart, 'uploadedBytes'>> {
    const { listing, rotated, newSave, save, doubt, warnings } = capture;
    const { written, removed } = await changesBetween(this.committed, listing);
    const itemsOf = (found: Found): Item[] => {
      const { path, type, mode, mtimeUs: mtime_us } = found;
      if (type === 'folder') return [{ path, type, mode, mtime_us }];
      if (type === 'symlink') return [{ path, type, mode, mtime_us, target: this.targetOf(found) }];
      if (type !== 'file') return [];
      return [itemOf(storedFileOf(found, added, this.stored))];
    };
    const found = this.foundUnstored.filter((each) => isUnchanged(each, listing.get(each.path)));
    const named = new Set([...written, ...found].map(({ path }) => path));
    return {
      written: [...written, ...found.filter(({ path }) => this.ownPaths.has(path))].flatMap(itemsOf),
      found: found.filter(({ path }) => !this.ownPaths.has(path)).flatMap(itemsOf),
      moved: [...added.values()].flatMap((file) => (named.has(file.found.path) ? [] : itemsOf(file.found))),
      removed: removed.map(({ path }) => path),
      ...{ rotated, newSave, doubt },
      savedMsAgo: save && Date.now() - save.at,
      warnings: [...warnings, ...warningsAbout(written.filter(({ type }) => type === 'other'))],
    };
  }
}
