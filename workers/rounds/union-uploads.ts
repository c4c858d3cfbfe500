import type { UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';
import { checkpointIdOf } from '../../shared/contracts/ids.js';
import { messageOf, type Outage } from '../../shared/runtime/errors.js';
import { quoted } from '../../shared/runtime/file-names.js';
import { outlastOutage } from '../../shared/runtime/waiting.js';
import type { CaptureParts } from '../checkpoint/capture-parts.js';
import type { LogsOrder } from '../checkpoint/grown-logs.js';
import { LogRefresher, type Refresh } from '../checkpoint/log-refresher.js';
import { type Persist, putManifest, tryOnce } from '../checkpoint/pack/upload.js';
import type { Crew } from '../nodes/crew.js';
import { type Remote, unheeded } from '../nodes/services.js';
import type { PartService, StoredPart } from './part.js';
import { unfollowedRename } from './renamed-saves.js';
import { Union } from './union.js';

/** The id of each member's copy, by rank. */
export type Copies = (number | undefined)[];

/** On rank 0: has the members upload the rounds that are kept, one on its way and at most one waiting, and commits each. */
export class UnionUploads {
  /** As of the last commit. */
  union: Union;
  /** Of the last round that was committed. */
  doubt: number | undefined;
  readonly refresher: LogRefresher;
  private lastId = 0;
  /** An earlier copy may build on a round that has failed. */
  private firstUsableCopy = 0;
  private lastNumber = 0;
  private waiting: number | undefined;
  private working: Promise<void> | undefined;
  private outages = 0;
  private hasWarnedOfRename = false;

  constructor(
    private readonly parts: CaptureParts,
    private readonly crew: Crew,
    private readonly members: Remote<PartService>[],
    private readonly writers: () => number[],
  ) {
    const { restored, jobId, restoredDoubt } = parts.options;
    this.union = restored?.manifest.job_id === jobId ? Union.of(restored.manifest) : new Union();
    this.doubt = restoredDoubt;
    this.refresher = new LogRefresher(parts.options, {
      isIdle: () => this.isIdle && crew.isWhole,
      nextCheckpointId: () => this.nextCheckpointId(),
      areLogsDue: async (lastId) =>
        (await Promise.all(members.map((member) => member.areLogsDue({ lastId })))).includes(true),
      storeRefresh: (order, signal) => this.storeRefresh(order, signal),
    });
  }

  get isIdle(): boolean {
    return !this.working;
  }

  async untilIdle(): Promise<void> {
    await this.working;
  }

  newCopyId(): number {
    return ++this.lastId;
  }

  drop(copies: Copies): void {
    for (const [rank, copy] of copies.entries())
      if (copy !== undefined) unheeded(this.members[rank]?.drop(copy));
  }

  /** Makes the copies a round, which replaces any that waits. False if they had to be dropped. */
  keep(copies: Copies): boolean {
    if (copies.some((copy) => copy !== undefined && copy < this.firstUsableCopy)) {
      this.drop(copies);
      return false;
    }
    this.waiting = this.roundOf(copies);
    this.working ??= this.work();
    return true;
  }

  /** Uploads a round that the caller will commit. */
  async uploadFinal(
    copies: Copies,
    resumable: boolean,
    persist = this.waitOutOutages,
  ): Promise<UploadedCheckpoint> {
    return (await this.upload(this.roundOf(copies), resumable, persist)).checkpoint;
  }

  private roundOf(copies: Copies): number {
    const round = ++this.lastId;
    for (const [rank, member] of this.members.entries()) unheeded(member.keep({ copy: copies[rank], round }));
    return round;
  }

  private readonly waitOutOutages: Persist = (write, signal) => outlastOutage(write, signal, this.noteOutage);

  private readonly noteOutage = ({ message }: Outage): void => {
    this.outages++;
    this.parts.problems.set('upload', message);
  };

  private async work(): Promise<void> {
    while (this.waiting !== undefined) {
      const round = this.waiting;
      this.waiting = undefined;
      await this.uploadAndCommit(round);
    }
    this.working = undefined;
  }

  private async uploadAndCommit(round: number): Promise<void> {
    const { options, problems, pacing } = this.parts;
    const outagesBefore = this.outages;
    const settle = (result: Parameters<PartService['settle']>[0]): void => {
      for (const member of this.members) unheeded(member.settle(result));
    };
    try {
      const { checkpoint, union } = await this.upload(round, true, this.waitOutOutages);
      await options.commit(checkpoint, this.noteOutage);
      [this.union, this.doubt] = [union, checkpoint.doubt];
      settle({ isCommitted: true, doubt: checkpoint.doubt, hasSave: checkpoint.saved_at !== undefined });
      problems.set('upload', null);
      pacing.noteUpload(this.outages > outagesBefore ? 0 : checkpoint.duration_ms);
    } catch (error) {
      [this.waiting, this.firstUsableCopy] = [undefined, this.lastId + 1];
      settle({ isCommitted: false });
      if (options.signal.aborted || !this.crew.isWhole) return;
      problems.set('upload', messageOf(error));
      pacing.noteFailedUpload();
    }
  }

  private async upload(
    round: number,
    resumable: boolean,
    persist: Persist,
  ): Promise<{ checkpoint: UploadedCheckpoint; union: Union }> {
    this.refresher.giveWay();
    const startedAt = performance.now();
    const id = this.nextCheckpointId();
    const savedAt: number[] = [];
    const livePacks = this.union.blockPackKeys;
    const parts = await Promise.all(
      this.members.map(async (member) => {
        const part = await member.upload({ round, checkpointId: id, livePacks });
        if (part.savedMsAgo !== undefined) savedAt.push(Date.now() - part.savedMsAgo);
        return part;
      }),
    );
    const union = this.union.after(parts);
    this.warnOfRename(parts, union);
    const { manifestBytes, ...sizes } = await this.storeManifest(
      id,
      union,
      persist,
      this.parts.options.signal,
    );
    const checkpoint: UploadedCheckpoint = {
      id,
      ...sizes,
      uploaded_bytes: parts.reduce((sum, part) => sum + part.uploadedBytes, manifestBytes),
      resumable,
      doubt: resumable ? doubtOf(parts) : undefined,
      warnings: [...new Set(parts.flatMap(({ warnings }) => warnings))],
      new_save: resumable && parts.some(({ newSave }) => newSave),
      saved_at: savedAt.length > 0 ? Math.max(...savedAt) : undefined,
      duration_ms: Math.round(performance.now() - startedAt),
    };
    return { checkpoint, union };
  }

  private nextCheckpointId(): string {
    return checkpointIdOf(this.parts.options.fence, ++this.lastNumber);
  }

  private async storeManifest(
    id: string,
    union: Union,
    persist: Persist,
    signal: AbortSignal,
  ): Promise<Omit<Refresh, 'packBytes'>> {
    const { store, jobId, outputDir, visibleOutputDir = outputDir } = this.parts.options;
    const manifest = union.manifest({
      ...{ job_id: jobId, id, output_path: visibleOutputDir },
      ...{ nodes: this.members.length, writers: this.writers() },
    });
    const manifestBytes = await persist(() => putManifest(store, manifest, signal), signal);
    const sizes = manifest.entries.flatMap((entry) => (entry.type === 'file' ? entry.size : []));
    const bytes = sizes.reduce((sum, size) => sum + size, 0);
    return { format: manifest.format, files: sizes.length, bytes, manifestBytes };
  }

  private async storeRefresh(order: LogsOrder, signal: AbortSignal): Promise<Refresh> {
    const last = this.union;
    const shares = await Promise.all(this.members.map((member) => member.storeLogs(order)));
    const union = last.after(
      shares.map(({ logs }) => ({ written: logs, found: [], moved: [], removed: [], rotated: [] })),
    );
    const packBytes = shares.reduce((sum, share) => sum + share.uploadedBytes, 0);
    return { ...(await this.storeManifest(order.checkpointId, union, tryOnce, signal)), packBytes };
  }

  private warnOfRename(parts: StoredPart[], next: Union): void {
    const folder = !this.hasWarnedOfRename && unfollowedRename(parts, this.union, next.items);
    if (!folder) return;
    this.hasWarnedOfRename = true;
    this.parts.options.warn(
      `One node has deleted or renamed ${quoted(folder)}, so the checkpoint drops what the others wrote in it. ` +
        'To keep their files, rename it on every node.',
    );
  }
}

/** A member that has no part in a new save only repeats the doubt about the one before. */
function doubtOf(parts: StoredPart[]): number | undefined {
  const saving = parts.filter(({ savedMsAgo }) => savedMsAgo !== undefined);
  return (saving.length > 0 ? saving : parts).find(({ doubt }) => doubt !== undefined)?.doubt;
}
