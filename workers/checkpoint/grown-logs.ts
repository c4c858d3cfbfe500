import { KIB, MIB } from '../../shared/runtime/units.js';
import type { CaptureParts } from './capture-parts.js';
import { isAutoSave } from './detect/auto-saves.js';
import { isSurelyNoSave } from './detect/save-names.js';
import { type Found, hasSameStamp, look } from './files/listing.js';
import { openListed } from './files/read-listed.js';
import { planPacks } from './pack/pack-plan.js';
import { sourcesInPlace } from './pack/pack-sources.js';
import type { StoredFile, StoredFiles } from './pack/stored-state.js';
import { tryOnce, uploadPacks } from './pack/upload.js';

/** A log is read whole each time, so a larger one is stored less often. */
export const REFRESH_BYTES_PER_MS = (256 * KIB) / 1000;
/** Logs of up to this size need not wait for their first refresh. */
const FIRST_BYTES = 64 * MIB;

export interface LogsOrder {
  checkpointId: string;
  /** The refresh that is the job's latest checkpoint, if one is. Its packs may be used again. */
  lastId: string | undefined;
}

export interface StoredLogs<File = StoredFile> {
  /** All that are newer than in the last checkpoint that was no refresh. */
  logs: File[];
  uploadedBytes: number;
}

/** Stores the log files of one node, for a refresh. */
export class GrownLogs {
  private refreshes = new Map<string | undefined, StoredFiles>();
  private readonly sentAt = new Map<string, number>();
  private readonly firstSentAt = performance.now() - FIRST_BYTES / REFRESH_BYTES_PER_MS;

  constructor(
    private readonly parts: Pick<CaptureParts, 'options' | 'output' | 'watcher' | 'uploads'>,
    private readonly firstPack = 1,
  ) {}

  async areDue(lastId: string | undefined): Promise<boolean> {
    return (await this.due(this.refreshes.get(lastId))).length > 0;
  }

  /** Reads them in place, since a log keeps the bytes that it has. Throws on any failure, without trying again. */
  async store({ checkpointId: id, lastId }: LogsOrder, signal: AbortSignal): Promise<StoredLogs> {
    const { options, output, watcher } = this.parts;
    const last: StoredFiles = this.refreshes.get(lastId) ?? new Map();
    const due = await this.due(last);
    for (const { path } of due) this.sentAt.set(path, performance.now());
    const plan = await planPacks(new Map(due.map((found) => [found.path, found])), new Map());
    const sources = sourcesInPlace((found) => openListed(output.path, found), plan);
    const { store, jobId } = options;
    // A manifest of several nodes lists equal files once, so it may lack the packs of this node's last refresh.
    const parent = (options.nodes ?? 1) > 1 ? new Map() : last;
    const target = { store, jobId, id, parent, signal, persist: tryOnce };
    const { stored, bytes } = await uploadPacks({ sources }, target, this.firstPack);
    const all = new Map([...[...last].filter(([path]) => watcher.listing.has(path)), ...stored]);
    this.refreshes = new Map([
      [lastId, last],
      [id, all],
    ]);
    return { logs: [...all.values()], uploadedBytes: bytes };
  }

  /** Smallest first, so that one huge log does not hold up the others. */
  private async due(last: StoredFiles | undefined): Promise<Found[]> {
    const { output, watcher, uploads } = this.parts;
    const grown: Found[] = [];
    for (const path of watcher.roles.logPaths()) {
      if (!isSurelyNoSave(path) || isAutoSave(path)) continue;
      // A large folder is listed too rarely for this.
      const found = await look(output.path, path);
      const before = last?.get(path)?.found ?? uploads.committed.get(path);
      if (found?.type === 'file' && !(before && hasSameStamp(before, found))) grown.push(found);
    }
    let bytes = 0;
    return grown
      .sort((a, b) => a.size - b.size)
      .filter(({ path, size }) => {
        bytes += size;
        return (
          performance.now() - (this.sentAt.get(path) ?? this.firstSentAt) >= bytes / REFRESH_BYTES_PER_MS
        );
      });
  }
}
