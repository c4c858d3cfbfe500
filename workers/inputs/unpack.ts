import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { damaged, type UnpackOptions } from './archive-writer.js';
import { unpackZip } from './unpack-zip.js';

/** Only the name decides: `.pt`, `.npz` and `.xlsx` are zips inside, and must stay whole. */
export function isArchiveName(name: string): boolean {
  return /\.(zip|tar|tar\.gz|tgz)$/i.test(name);
}

/** Goes by the content, because browsers and servers often gunzip a `.tar.gz` on the way. */
export async function unpack(archive: string, options: UnpackOptions): Promise<void> {
  const head = (await buffer(createReadStream(archive, { end: 511 }))).toString('latin1');
  const gzipped = head.startsWith('\x1f\x8b');
  const isTar = head.startsWith('ustar', 257);
  if (head.startsWith('PK') && !isTar) return unpackZip(archive, options);
  if (head.length < 512 && !gzipped) throw damaged('it is neither zip nor tar');
  // Loaded on first use, to keep an idle worker small.
  return (await import('./unpack-tar.js')).unpackTar(archive, gzipped, options);
}
