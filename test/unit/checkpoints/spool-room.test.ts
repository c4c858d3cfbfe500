import { statfsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, vi } from 'vitest';
import { spoolSources } from '../../../workers/checkpoint/pack/pack-sources.js';
import { asFound } from '../../../workers/checkpoint/pack/stored-state.js';
import { tempFolder } from '../../support/temp-folder.js';

it('a save is refused for lack of room only after the cache has been asked for that room', async () => {
  const folder = tempFolder();
  const { blocks, bsize } = statfsSync(folder);
  const size = blocks * bsize;
  const files = [asFound({ path: 'model', type: 'file', mode: 0o644, mtime_us: 0, size })];
  const makeRoom = vi.fn(async () => {});
  const { signal } = new AbortController();
  const spooling = spoolSources(
    vi.fn(),
    [{ kind: 'shared', files }],
    join(folder, 'spool'),
    signal,
    makeRoom,
  );
  await expect(spooling).rejects.toThrow(/no room for a copy/);
  expect(makeRoom).toHaveBeenCalledExactlyOnceWith(expect.toSatisfy((bytes: number) => bytes >= size));
});
