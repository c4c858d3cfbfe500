import { constants } from 'node:fs';
import { fetchRun, LONGEST_RUN, runsOf } from '../../../shared/checkpoint/block-reader.js';
import {
  type Block,
  type BlockEntry,
  blocksOf,
  type Manifest,
} from '../../../shared/checkpoint/manifest-format.js';
import type { CheckpointSource } from '../../../shared/checkpoint/pack-range.js';
import { descriptors, writeAt } from '../../../shared/runtime/descriptors.js';
import { pathOnDisk } from '../../../shared/runtime/file-names.js';
import { forEachSliced, inParallel } from '../../../shared/runtime/loops.js';
import { setModeAndTimes } from './write-file.js';

const RUNS_AT_ONCE = 4;
const FILES_AT_ONCE = 8;
/** One block may repeat for gigabytes, as in a file of zeros, and Node miscounts a write of 2 GiB or more. */
const MOST_WRITE_BYTES = LONGEST_RUN;

interface Wanted {
  block: Block;
  /** Everywhere that it belongs. */
  spots: { entry: BlockEntry; at: number }[];
}

interface Write {
  entry: BlockEntry;
  start: number;
  end: number;
  contents: Buffer[];
}

/** The large files of a restore, which are filled block by block in any order. */
export class BlockFiles {
  /** By SHA-256. */
  private readonly lacking = new Map<string, Wanted>();
  private readonly created = new Map<BlockEntry, Promise<void>>();

  private constructor(
    readonly manifest: Manifest,
    readonly entries: BlockEntry[],
    private readonly into: string,
  ) {}

  static async of(manifest: Manifest, into: string): Promise<BlockFiles> {
    const files = new BlockFiles(
      manifest,
      manifest.entries.filter((entry) => 'blocks' in entry),
      into,
    );
    for (const entry of files.entries) {
      let at = 0;
      await forEachSliced(blocksOf(manifest, entry), (block) => {
        const wanted = files.lacking.get(block.sha256) ?? { block, spots: [] };
        wanted.spots.push({ entry, at });
        files.lacking.set(block.sha256, wanted);
        at += block.size;
      });
    }
    return files;
  }

  lacks(sha256: string): boolean {
    return this.lacking.has(sha256);
  }

  /** That file was put in place by other means, before any block was written. */
  noteWhole(entry: BlockEntry): void {
    this.created.set(entry, Promise.resolve());
    for (const sha256 of new Set(blocksOf(this.manifest, entry).map((block) => block.sha256))) {
      const wanted = this.lacking.get(sha256) as Wanted;
      wanted.spots = wanted.spots.filter((spot) => spot.entry !== entry);
      if (wanted.spots.length === 0) this.lacking.delete(sha256);
    }
  }

  /** Writes verified blocks, given by SHA-256, to everywhere that they belong. Gives the bytes that were lacking. */
  async write(contents: Map<string, Buffer>): Promise<number> {
    const writes: Write[] = [];
    const latest = new Map<BlockEntry, Write>();
    for (const [sha256, content] of contents) {
      for (const { entry, at } of this.emptySpotsOf(sha256)) {
        let write = latest.get(entry);
        if (write?.end !== at || at + content.length - write.start > MOST_WRITE_BYTES) {
          write = { entry, start: at, end: at, contents: [] };
          writes.push(write);
          latest.set(entry, write);
        }
        write.contents.push(content);
        write.end += content.length;
      }
    }
    for (const entry of latest.keys()) {
      await this.withFile(entry, constants.O_WRONLY, async (fd) => {
        for (const write of writes) if (write.entry === entry) await writeAt(fd, write.contents, write.start);
      });
    }
    let bytes = 0;
    for (const [sha256, { length }] of contents) {
      bytes += length * this.emptySpotsOf(sha256).length;
      this.lacking.delete(sha256);
    }
    return bytes;
  }

  /** Downloads whatever is still lacking, apart from the blocks with these hashes. */
  async download(source: CheckpointSource, except?: ReadonlySet<string>): Promise<void> {
    const blocks = [...this.lacking].flatMap(([sha256, { block }]) => (except?.has(sha256) ? [] : block));
    const spareBuffers: Buffer[] = [];
    await inParallel(runsOf(blocks), RUNS_AT_ONCE, source.signal, async (run, signal) => {
      const buffer = spareBuffers.pop() ?? Buffer.allocUnsafeSlow(LONGEST_RUN);
      await this.write(await fetchRun({ ...source, signal }, run, buffer));
      spareBuffers.push(buffer);
    });
  }

  /** Downloads the rest, and then gives the files their modes and times. */
  async complete(source: CheckpointSource): Promise<void> {
    await this.download(source);
    await inParallel(this.entries, FILES_AT_ONCE, source.signal, (entry) =>
      this.withFile(entry, constants.O_RDONLY, (fd) => setModeAndTimes(fd, entry)),
    );
  }

  private emptySpotsOf(sha256: string): Wanted['spots'] {
    return this.lacking.get(sha256)?.spots ?? [];
  }

  /** Opened for each use, since a checkpoint may have more large files than a process has descriptors. */
  private async withFile(
    entry: BlockEntry,
    flags: number,
    use: (fd: number) => Promise<void>,
  ): Promise<void> {
    const path = pathOnDisk(this.into, entry.path);
    if (!this.created.has(entry)) {
      // Exclusive, so that it cannot write through a link.
      const creating = descriptors.open(path, 'wx', 0o600).then(descriptors.close);
      this.created.set(entry, creating);
      // A later use tries again: a disk that was full while blocks were being reused may have room by the download.
      creating.catch(() => this.created.delete(entry));
    }
    await this.created.get(entry);
    const fd = await descriptors.open(path, flags | constants.O_NOFOLLOW);
    try {
      await use(fd);
    } finally {
      await descriptors.close(fd);
    }
  }
}
