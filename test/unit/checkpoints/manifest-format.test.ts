import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { decodeManifest } from '../../../shared/checkpoint/decode-manifest.js';
import { type Entry, encodeManifest, type Manifest } from '../../../shared/checkpoint/manifest-format.js';
import { BadFormat } from '../../../shared/contracts/stored-format.js';
import { nameFromBytes, nameToBytes } from '../../../shared/runtime/file-names.js';

const times = { mode: 0o644, mtime_us: 1 };
const sha256 = 'ab'.repeat(32);
const file = (path: string, pack = 0): Entry => ({
  path,
  type: 'file',
  ...times,
  size: 1,
  sha256,
  pack,
  member: 0,
});
const large = (size: number, ...blocks: [number, number]): Entry => ({
  path: 'large',
  type: 'file',
  ...times,
  size,
  sha256,
  blocks,
});
const link = (path: string): Entry => ({ path, type: 'symlink', ...times, target: '/elsewhere' });
const manifest: Manifest = {
  format: 2,
  job_id: 'a0000000000000',
  id: '1-0123456789ab-1',
  output_path: '/job/output',
  packs: [
    { kind: 'shared', key: '1-0123456789ab-1/pack-1.zip', bytes: 100, sha256 },
    { kind: 'blocks', key: '1-0123456789ab-1/pack-2.zip', bytes: 100 },
  ],
  blocks: [5, 7].map((size) => ({ sha256, size, pack: 1, offset: 10 * size })),
  entries: [{ path: 'a', type: 'folder', ...times }, file('a/模型\udcff'), link('b'), large(12, 0, 2)],
};
const encode = (value: Manifest) => Buffer.concat([...encodeManifest(value)]);
const bytes = encode(manifest);

describe('a manifest', () => {
  it('is plain JSON, and decodes however it is cut into chunks', async () => {
    expect(JSON.parse(bytes.toString())).toMatchObject(manifest);
    expect(await decodeManifest([...bytes].map((byte) => Buffer.of(byte)))).toEqual(manifest);
  });

  it('is damaged by a flipped bit in any byte', async () => {
    for (const [at, byte] of bytes.entries()) {
      const flipped = Buffer.from(bytes);
      flipped[at] = byte ^ 2;
      await expect(decodeManifest([flipped]), `byte ${at}`).rejects.toBeInstanceOf(BadFormat);
    }
  });

  it('is damaged by any splice, and never anything but damaged', async () => {
    const place = fc.nat(bytes.length);
    const property = fc.asyncProperty(place, place, fc.uint8Array(), async (from, to, inserted) => {
      const spliced = Buffer.concat([bytes.subarray(0, from), inserted, bytes.subarray(to)]);
      fc.pre(!spliced.equals(bytes));
      await expect(decodeManifest([spliced])).rejects.toBeInstanceOf(BadFormat);
    });
    await fc.assert(property, { seed: 1, numRuns: 1000 });
  });

  it('is damaged by any other value in place of an entry, even with a right checksum', async () => {
    const property = fc.asyncProperty(fc.jsonValue(), async (value) => {
      const odd = encode({ ...manifest, entries: [value as Entry] });
      await expect(decodeManifest([odd])).rejects.toBeInstanceOf(BadFormat);
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });

  it.each([
    ['a parent path', [file('../x')]],
    ['an absolute path', [file('/x')]],
    ['a NUL', [file('x\0')]],
    ['a second spelling of a name', [file('\udcc3\udca9')]],
    ['a file below a link', [link('b'), file('b/x')]],
    ['a path twice', [link('b'), file('b')]],
    ['a pack that is not listed', [file('x', 2)]],
    ['a whole file in a pack of blocks', [file('x', 1)]],
    ['a file that is longer than its blocks', [large(12, 1, 2)]],
    ['blocks that are not listed', [large(12, 0, 3)]],
  ])('may not hold %s', async (_, entries) => {
    await expect(decodeManifest([encode({ ...manifest, entries })])).rejects.toBeInstanceOf(BadFormat);
  });

  it.each([
    ['in a pack of files', { pack: 0 }],
    ['in no pack', { pack: 2 }],
    ['beyond the end of its pack', { offset: 89 }],
  ])('may not have a block %s', async (_, change) => {
    const blocks = [{ sha256, size: 12, pack: 1, offset: 88 }];
    const whole = { ...manifest, blocks, entries: [large(12, 0, 1)] };
    expect(await decodeManifest([encode(whole)])).toEqual(whole);
    const odd = encode({ ...whole, blocks: [{ ...blocks[0], ...change }] });
    await expect(decodeManifest([odd])).rejects.toThrow('a block lies in no pack');
  });

  it('may not pass for format 1 if it has blocks', async () => {
    await expect(decodeManifest([encode({ ...manifest, format: 1 })])).rejects.toBeInstanceOf(BadFormat);
  });

  it('can name any bytes', () => {
    const property = fc.property(fc.uint8Array(), (name) => {
      const text = JSON.parse(JSON.stringify(nameFromBytes(Buffer.from(name))));
      expect(nameToBytes(text)).toEqual(Buffer.from(name));
    });
    fc.assert(property, { seed: 1, numRuns: 2000 });
  });
});
