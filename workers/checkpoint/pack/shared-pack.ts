import { indexKey, packKey } from '../../../shared/checkpoint/manifest.js';
import type { Pack } from '../../../shared/checkpoint/manifest-format.js';
import { encodePackIndex } from '../../../shared/checkpoint/pack-index.js';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import { nameToBytes } from '../../../shared/runtime/file-names.js';
import type { ObjectAccess } from '../../../shared/storage/store.js';
import type { Found } from '../files/listing.js';
import { factsOf, type StoredFile } from './stored-state.js';
import { type ZipMember, zipOf } from './zip.js';

/** Fewer files are cheaper to list in every manifest than in an object of their own. */
const INDEXED_FROM_FILES = 16;

interface PackTarget {
  store: ObjectAccess;
  jobId: string;
  key: string;
  signal: AbortSignal;
}

/** With the nearest name that archiver leaves alone. It serves people with `unzip`; Baton goes by the manifest. */
function memberOf({ path, mode, mtimeUs }: Found, content: Buffer): ZipMember {
  const escaped = path.replace(
    /[\\\udc80-\udcff]/gu,
    (character) => `%${nameToBytes(character).toString('hex')}`,
  );
  const name = /^\w+:/.test(escaped) ? `./${escaped}` : escaped;
  return { name, mode, date: new Date(mtimeUs / 1000), content };
}

/** Zips and stores small files. The same files always give the same bytes, so the pack may be written again. */
export async function writeSharedPack(
  { store, jobId, key, signal }: PackTarget,
  listed: Found[],
  contents: Buffer[],
): Promise<{ files: StoredFile[]; bytes: number }> {
  const hashes = contents.map((content) => sha256Hex(content));
  const zip = Buffer.concat(await zipOf(listed.map((found, at) => memberOf(found, contents[at] as Buffer))));
  const pack: Pack = { kind: 'shared', key, bytes: zip.length, sha256: sha256Hex(zip) };
  const files = listed.map((found, member) => ({
    found,
    sha256: hashes[member] as string,
    place: { pack, member },
  }));
  await store.put(packKey(jobId, pack), zip, { signal });
  if (files.length >= INDEXED_FROM_FILES) {
    const { body, index } = encodePackIndex(files.map(factsOf));
    await store.put(indexKey(jobId, pack), body, { signal });
    pack.index = index;
  }
  return { files, bytes: pack.bytes + (pack.index?.bytes ?? 0) };
}
