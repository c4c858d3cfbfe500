import { createHash } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { blockHash } from '../../../shared/checkpoint/block-hash.js';
import type { Pack } from '../../../shared/checkpoint/manifest-format.js';
import { localHeaderBytes } from '../../../shared/checkpoint/pack-directory.js';
import { descriptors } from '../../../shared/runtime/descriptors.js';
import { MIB } from '../../../shared/runtime/units.js';
import { cutIntoBlocks, readBlocks, spansOf } from '../files/blocks.js';
import type { Found } from '../files/listing.js';
import type { LargeSource } from './pack-sources.js';
import type { StoredBlock } from './places.js';
import type { StoredFile } from './stored-state.js';
import { zipOf } from './zip.js';

const PACK_BYTES = 16 * MIB;
/** archiver ends a zip in one synchronous burst, which this keeps short. */
const PACK_BLOCKS = 500;
const PACKS_AT_ONCE = 4;

interface BlockWriterOptions {
  /** By SHA-256. The blocks that are written are added. */
  known: Map<string, StoredBlock>;
  nextKey(): string;
  put(pack: Pack, zip: Buffer[], signal: AbortSignal): Promise<void>;
  signal: AbortSignal;
}

interface NewBlock {
  block: StoredBlock;
  content: Buffer;
}

/**
 * Stores the blocks of large files that the store lacks. Each byte is read once, so what is sent is what was hashed. A
 * pack waits in memory until the store has it, and has blocks of only one file, so that it can go when that file does.
 */
export class BlockWriter {
  private readonly failed = new AbortController();
  private readonly signal: AbortSignal;
  private readonly sending = new Set<Promise<unknown>>();
  private readonly spareBuffers: Buffer[] = [];
  private buffer: Buffer = Buffer.allocUnsafeSlow(PACK_BYTES);
  private filled = 0;
  private unsent: NewBlock[] = [];
  private sentBytes = 0;

  constructor(private readonly options: BlockWriterOptions) {
    this.signal = AbortSignal.any([options.signal, this.failed.signal]);
    setMaxListeners(0, this.signal);
  }

  async write(sources: LargeSource[]): Promise<{ files: StoredFile[]; bytes: number }> {
    const files: StoredFile[] = [];
    try {
      for (const source of sources) files.push(await this.writeFile(source));
    } catch (error) {
      this.failed.abort(error);
    }
    await Promise.all(this.sending);
    this.signal.throwIfAborted();
    return { files, bytes: this.sentBytes };
  }

  private async writeFile(source: LargeSource): Promise<StoredFile> {
    const found = source.files[0] as Found;
    const wholeHash = createHash('sha256');
    const blocks: StoredBlock[] = [];
    const progress = { read: 0, skipped: 0, stored: 0 };
    // Of what has been read and is still on its way, about half has arrived.
    const report = (): void =>
      source.onProgress?.((progress.read + progress.skipped + progress.stored) / 2, progress.skipped);
    const onStored = (bytes: number): void => {
      progress.stored += bytes;
      report();
    };
    const fd = await source.open();
    try {
      for (const span of spansOf(await cutIntoBlocks(fd, found.size))) {
        if (this.filled + span.bytes > PACK_BYTES || this.unsent.length >= PACK_BLOCKS)
          await this.send(onStored);
        this.signal.throwIfAborted();
        const contents = await readBlocks(fd, found, span, this.buffer.subarray(this.filled));
        const hashing = Promise.all(contents.map(blockHash));
        for (const content of contents) wholeHash.update(content);
        for (const [index, sha256] of (await hashing).entries()) {
          const known = this.options.known.get(sha256);
          progress.skipped += known?.size ?? 0;
          blocks.push(known ?? this.add(sha256, contents[index] as Buffer));
        }
        progress.read += span.bytes;
        report();
      }
    } finally {
      await descriptors.close(fd);
    }
    await this.send(onStored);
    return { found, sha256: wholeHash.digest('hex'), place: { blocks } };
  }

  /** `read` is a view of the buffer. It is moved down over any known blocks that were read before it and are not sent. */
  private add(sha256: string, read: Buffer): StoredBlock {
    const content = this.buffer.subarray(this.filled, this.filled + read.length);
    if (content.byteOffset !== read.byteOffset) read.copy(content);
    this.filled += content.length;
    const pack = this.unsent[0]?.block.pack ?? { kind: 'blocks', key: this.options.nextKey(), bytes: 0 };
    const block = { sha256, size: content.length, pack, offset: 0 };
    this.unsent.push({ block, content });
    this.options.known.set(sha256, block);
    return block;
  }

  /** Starts the upload of the unsent blocks, and waits until there is room for more. */
  private async send(onStored: (bytes: number) => void): Promise<void> {
    const { buffer, filled, unsent } = this;
    if (unsent.length === 0) return;
    const sent: Promise<unknown> = this.putPack(unsent)
      .then(() => onStored(filled))
      .catch((error) => this.failed.abort(error))
      .finally(() => {
        this.sending.delete(sent);
        this.spareBuffers.push(buffer);
      });
    this.sending.add(sent);
    if (this.sending.size >= PACKS_AT_ONCE) await Promise.race(this.sending);
    this.buffer = this.spareBuffers.pop() ?? Buffer.allocUnsafeSlow(PACK_BYTES);
    [this.filled, this.unsent] = [0, []];
  }

  private async putPack(blocks: NewBlock[]): Promise<void> {
    const zip = await zipOf(
      blocks.map(({ block, content }) => ({ name: `baton-blocks/${block.sha256}`, content })),
    );
    // The names are of one length, and so are the headers.
    const headerBytes = localHeaderBytes(zip[0] as Buffer);
    let end = 0;
    for (const { block } of blocks) {
      block.offset = end + headerBytes;
      end = block.offset + block.size;
    }
    const { pack } = (blocks[0] as NewBlock).block;
    pack.bytes = zip.reduce((sum, piece) => sum + piece.length, 0);
    await this.options.put(pack, zip, this.signal);
    this.sentBytes += pack.bytes;
  }
}
