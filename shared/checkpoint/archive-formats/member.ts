import type { Entry } from '../manifest-format.js';

export interface Member {
  entry: Entry;
  /** Empty unless it is a file. */
  content: AsyncIterable<Buffer> | Buffer[];
}
