import { buffer } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { type ArchiveEntry, BadArchive, damaged } from '../../shared/archives/archive.js';
import { readArchive } from '../../shared/archives/read-archive.js';
import type { StoredFile } from '../../shared/contracts/submission.js';
import { PromiseCache } from '../../shared/runtime/promise-cache.js';
import { GIB } from '../../shared/runtime/units.js';
import type { Store } from '../../shared/storage/store.js';
import { ApiError } from '../api-error.js';
import { type IndexedFile, indexProject } from './project-index.js';

const MOST_INFLATED_BYTES = 4 * GIB;
const INDEXES_KEPT = 4;
const INDEX_KEPT_MS = 3_600_000;

// A tar is listed by reading all of it, and a reviewer asks for one file after another. A blob never changes.
const indexes = new PromiseCache<IndexedFile[] | BadArchive>(INDEXES_KEPT, INDEX_KEPT_MS);
const inTurn = pLimit(2);

function explained(error: unknown): unknown {
  if (!(error instanceof BadArchive)) return error;
  return new ApiError(422, 'project_unreadable', `The project's files cannot be shown: ${error.message}.`);
}

/** A job's project, read where it lies in the store. Nothing of it is written to disk or held whole in memory. */
export class StoredProject {
  constructor(
    private readonly store: Store,
    private readonly archive: StoredFile,
  ) {}

  async files(): Promise<IndexedFile[]> {
    const index = await indexes.get(this.archive.key, () =>
      inTurn(() => indexProject(this.entries())).catch((error) => {
        // A bad archive stays bad, and finding that out again could take long.
        if (error instanceof BadArchive) return error;
        throw error;
      }),
    );
    if (index instanceof BadArchive) throw explained(index);
    return index;
  }

  async *content(file: IndexedFile, signal: AbortSignal): AsyncGenerator<Buffer> {
    let position = 0;
    try {
      for await (const entry of this.entries(signal)) {
        if (position++ === file.position && entry.kind === 'file') return yield* entry.content;
      }
      throw damaged('it is cut short');
    } catch (error) {
      throw explained(error);
    }
  }

  private entries(signal?: AbortSignal): AsyncGenerator<ArchiveEntry> {
    const { key, bytes: size } = this.archive;
    const read = async (start: number, length: number): Promise<Buffer> => {
      const range = { start, end: Math.min(size, start + length) };
      return range.end > start ? buffer(await this.store.get(key, { range, signal })) : Buffer.alloc(0);
    };
    const stream = (): ReturnType<Store['get']> => this.store.get(key, { signal });
    return readArchive({ size, read, stream }, { mostInflatedBytes: MOST_INFLATED_BYTES });
  }
}
