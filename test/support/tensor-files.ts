// Files laid out as the frameworks lay them out. test/frameworks has the real ones.
import { createHash } from 'node:crypto';
import { zipOf } from '../../workers/checkpoint/pack/zip.js';

/** Bytes that look random, and depend only on the name. */
export function tensor(name: unknown, bytes: number): Buffer {
  return createHash('shake128', { outputLength: bytes }).update(String(name)).digest();
}

export function safetensors(tensors: Buffer[], note = ''): Buffer {
  let end = 0;
  const listed = tensors.map(({ length }, n) => {
    end += length;
    return [`layer.${n}`, { dtype: 'U8', shape: [length], data_offsets: [end - length, end] }];
  });
  const header = Buffer.from(JSON.stringify({ __metadata__: { note }, ...Object.fromEntries(listed) }));
  const length = Buffer.alloc(8);
  length.writeUInt32LE(header.length);
  return Buffer.concat([length, header, ...tensors]);
}

/** As in `torch.save`, the note is in the first member, and each member's name begins with the file's. */
export async function torchZip(tensors: Buffer[], note = ''): Promise<Buffer> {
  const members = [Buffer.from(note), ...tensors].map((content, n) => ({
    name: `save${note}/data/${n}`,
    content,
  }));
  return Buffer.concat(await zipOf(members));
}
