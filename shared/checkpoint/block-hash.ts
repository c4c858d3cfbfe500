import { subtle } from 'node:crypto';

/** SHA-256, off the event loop, so that blocks are hashed on as many cores as Node has threads for. */
export async function blockHash(content: Buffer): Promise<string> {
  return Buffer.from(await subtle.digest('SHA-256', content as Buffer<ArrayBuffer>)).toString('hex');
}
