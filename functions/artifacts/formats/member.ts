import type { Entry } from '../../../shared/checkpoint/manifest-format.js';

export interface Member {
  entry: Entry;
  /** Empty unless it is a file. */
  content: AsyncIterable<Buffer> | Buffer[];
}
