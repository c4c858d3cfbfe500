import { join } from 'node:path';
import { expect, it, vi } from 'vitest';
import { GIB } from '../../../shared/runtime/units.js';
import { listFolder } from '../../../workers/checkpoint/files/listing.js';
import { openListed } from '../../../workers/checkpoint/files/read-listed.js';
import { planPacks } from '../../../workers/checkpoint/pack/pack-plan.js';
import { spoolSources } from '../../../workers/checkpoint/pack/pack-sources.js';
import { tempFolder } from '../../support/temp-folder.js';

const disk = vi.hoisted(() => ({ bavail: 0, bsize: 1 }));
vi.mock('node:fs/promises', async (original) => ({
  ...(await original<object>()),
  statfs: async () => disk,
}));

it('a save that does not fit in the spool gets the room that the cache can spare', async () => {
  const output = tempFolder({ model: 'weights' });
  const plan = await planPacks(await listFolder(output), new Map());
  const { signal } = new AbortController();
  const spoolWith = (spareBytes: number) =>
    spoolSources(
      (found) => openListed(output, found),
      plan,
      join(tempFolder(), 'spool'),
      signal,
      async (bytes) => {
        disk.bavail = Math.min(bytes, spareBytes);
      },
    );
  await expect(spoolWith(0)).rejects.toThrow(/no room for a copy/);
  expect(await spoolWith(GIB)).toHaveLength(1);
});
