import type { Hash } from 'node:crypto';

/** Takes a stream's bytes in lengths of the reader's choosing. */
export class BodyReader {
  private readonly unread: Buffer[] = [];
  private unreadBytes = 0;

  constructor(private readonly chunks: AsyncIterator<Buffer>) {}

  /** Whether more than this many bytes are left. */
  async exceeds(bytes: number): Promise<boolean> {
    while (this.unreadBytes <= bytes) {
      const { done, value } = await this.chunks.next();
      if (done) return false;
      this.unread.push(value);
      this.unreadBytes += value.length;
    }
    return true;
  }

  /** All that is left, once `exceeds` has said no. */
  rest(): Buffer {
    return Buffer.concat(this.unread);
  }

  /** Gives the part of `into` that was filled. It hashes chunk by chunk, so that a large part never holds up a heartbeat. */
  async fill(into: Buffer, hash: Hash): Promise<Buffer> {
    let filled = 0;
    while (filled < into.length && (await this.exceeds(0))) {
      const chunk = this.unread.shift() as Buffer;
      const taken = chunk.copy(into, filled);
      hash.update(chunk.subarray(0, taken));
      if (taken < chunk.length) this.unread.unshift(chunk.subarray(taken));
      filled += taken;
      this.unreadBytes -= taken;
    }
    return into.subarray(0, filled);
  }
}
