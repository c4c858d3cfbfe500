import { createHash, subtle } from 'node:crypto';
import { availableParallelism } from 'node:os';
import { feed } from '../storage/streams.js';

/** Node copies what it hashes on another thread, which adds half to the CPU time. That pays only with cores to spare. */
const hasSpareCores = availableParallelism() > 2;

/** SHA-256, without holding up the event loop. */
export async function blockHash(content: Buffer): Promise<string> {
  if (hasSpareCores)
    return Buffer.from(await subtle.digest('SHA-256', content as Buffer<ArrayBuffer>)).toString('hex');
  const hash = createHash('sha256');
  await feed([content], (bytes) => hash.update(bytes));
  return hash.digest('hex');
}
