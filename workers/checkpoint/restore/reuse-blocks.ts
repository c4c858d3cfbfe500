import { rename } from 'node:fs/promises';
import { blockHash } from '../../../shared/checkpoint/block-hash.js';
import { type BlockEntry, blocksOf, LARGEST_BLOCK } from '../../../shared/checkpoint/manifest-format.js';
import type { CheckpointSource } from '../../../shared/checkpoint/pack-range.js';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import { descriptors } from '../../../shared/runtime/descriptors.js';
import { pathOnDisk } from '../../../shared/runtime/file-names.js';
import { inParallel } from '../../../shared/runtime/loops.js';
import { cutIntoBlocks, readBlocks, type Span, spansOf } from '../files/blocks.js';
import { openListed } from '../files/read-listed.js';
import { LARGE_FILE_BYTES } from '../pack/pack-plan.js';
import type { BlockFiles } from './block-files.js';
import type { Candidate, ReuseTarget } from './candidates.js';

const SPANS_AT_ONCE = 4;

interface HashedSpan extends Span {
  hashes: string[];
}

interface HashedFile extends Candidate {
  spans: HashedSpan[];
}

/** Takes from the large files of earlier attempts whatever blocks a restore would otherwise download. */
class BlockReuse {
  reusedBytes = 0;
  private readonly spareBuffers: Buffer[] = [];
  /** By a hash of their blocks' hashes. */
  private readonly unplaced = new Map<string, BlockEntry[]>();

  constructor(
    private readonly files: BlockFiles,
    private readonly options: CheckpointSource & ReuseTarget,
  ) {
    for (const entry of files.entries) {
      const key = sha256Hex(
        blocksOf(files.manifest, entry)
          .map(({ sha256 }) => sha256)
          .join(),
      );
      if (!this.unplaced.get(key)?.push(entry)) this.unplaced.set(key, [entry]);
    }
  }

  async takeFrom(candidates: Candidate[]): Promise<void> {
    const hashed: HashedFile[] = [];
    const orLeaveToDownload = (): void => this.options.signal.throwIfAborted();
    for (const candidate of candidates) {
      if (this.unplaced.size === 0) return;
      await this.hashAndMove(candidate).then((file) => hashed.push(file), orLeaveToDownload);
    }
    const onDisk = new Set(hashed.flatMap(({ spans }) => spans.flatMap(({ hashes }) => hashes)));
    // The link and the disk work at the same time. What fails here is tried again once the earlier files are gone.
    const downloading = this.files.download(this.options, onDisk).catch(() => {});
    try {
      for (const file of hashed) await this.copyFrom(file).catch(orLeaveToDownload);
    } finally {
      await downloading;
    }
  }

  /** Hashes a file's blocks, and moves it into place if the checkpoint has that very file. The result says where it now is. */
  private async hashAndMove({ folder, found }: Candidate): Promise<HashedFile> {
    const fd = await openListed(folder, found);
    try {
      // Through another name, such as one in the cache, its mode would change and so could its content.
      if ((await descriptors.stat(fd)).nlink !== 1) throw new Error('it has another name');
      const spans = [...spansOf(await cutIntoBlocks(fd, found.size))].map(
        (span): HashedSpan => ({ ...span, hashes: [] }),
      );
      await this.read(fd, { folder, found, spans }, async (span, contents) => {
        span.hashes = await Promise.all(contents.map(blockHash));
      });
      const key = sha256Hex(spans.flatMap(({ hashes }) => hashes).join());
      const alike = this.unplaced.get(key) ?? [];
      const entry = alike.pop();
      if (alike.length === 0) this.unplaced.delete(key);
      if (!entry) return { folder, found, spans };
      const { into } = this.options;
      await rename(pathOnDisk(folder, found.path), pathOnDisk(into, entry.path));
      this.files.noteWhole(entry);
      this.reusedBytes += entry.size;
      return { folder: into, found: { ...found, path: entry.path }, spans };
    } finally {
      await descriptors.close(fd);
    }
  }

  private async copyFrom(file: HashedFile): Promise<void> {
    const spans = file.spans.filter(({ hashes }) => hashes.some((sha256) => this.files.lacks(sha256)));
    const fd = await openListed(file.folder, file.found);
    try {
      await this.read(fd, { ...file, spans }, async ({ hashes }, contents) => {
        const bytes = await this.files.write(
          new Map(hashes.map((sha256, at) => [sha256, contents[at] as Buffer])),
        );
        this.reusedBytes += bytes;
      });
    } finally {
      await descriptors.close(fd);
    }
  }

  private read(
    fd: number,
    { found, spans }: HashedFile,
    use: (span: HashedSpan, contents: Buffer[]) => Promise<void>,
  ): Promise<void> {
    return inParallel(spans, SPANS_AT_ONCE, this.options.signal, async (span) => {
      const buffer = this.spareBuffers.pop() ?? Buffer.allocUnsafeSlow(LARGEST_BLOCK);
      await use(span, await readBlocks(fd, found, span, buffer));
      this.spareBuffers.push(buffer);
    });
  }
}

/**
 * Gives the bytes that came from the candidates, to which nothing else may be writing. What cannot be read, moved or
 * copied is left for the download.
 */
export async function reuseBlocks(
  candidates: Candidate[],
  files: BlockFiles,
  options: CheckpointSource & ReuseTarget,
): Promise<number> {
  const large = candidates.filter(({ found }) => found.size >= LARGE_FILE_BYTES);
  if (large.length === 0) return 0;
  const reuse = new BlockReuse(files, options);
  await reuse.takeFrom(large);
  return reuse.reusedBytes;
}
