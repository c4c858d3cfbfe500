import { lengthOf } from '../../../shared/storage/streams.js';

/** Removes this many bytes from the front of the list, or all that it has, and gives them. */
export function takeFrom(chunks: Buffer[], bytes: number): Buffer[] {
  let [count, left] = [0, bytes];
  for (const { length } of chunks) {
    if (length > left) break;
    [count, left] = [count + 1, left - length];
  }
  const taken = chunks.splice(0, count);
  const [straddling] = chunks;
  if (!straddling || left === 0) return taken;
  chunks[0] = straddling.subarray(left);
  return [...taken, straddling.subarray(0, left)];
}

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

  /** This many bytes, or all that are left, with no copy. */
  async take(bytes: number): Promise<Buffer[]> {
    await this.exceeds(bytes - 1);
    const taken = takeFrom(this.unread, bytes);
    this.unreadBytes -= lengthOf(taken);
    return taken;
  }
}
