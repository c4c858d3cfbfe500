import { mkdirSync, rmdirSync, watch } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { type Listing, listFolder } from '../../../workers/checkpoint/files/listing.js';
import { NumberedSaves } from '../../../workers/rounds/numbered-saves.js';
import { tempFolder } from '../../support/temp-folder.js';
import { until } from '../../support/until.js';

function watchedFolder() {
  const folder = tempFolder();
  const saves = new NumberedSaves(folder);
  saves.begin(new Map());
  const heard = new Set<string | null>();
  const witness = watch(folder, (_, name) => heard.add(name));
  onTestFinished(() => {
    saves.close();
    witness.close();
  });
  return {
    async make(name: string, { lasts = true } = {}) {
      mkdirSync(join(folder, name));
      if (!lasts) rmdirSync(join(folder, name));
      await until(() => heard.has(name), `word of ${name}`);
    },
    /** Gives what is then taken for gone. */
    async look(afterListing = async () => {}) {
      let listing: Listing = new Map();
      await saves.noteMissedBy(async () => {
        listing = await listFolder(folder);
        saves.noteListed(listing.values());
        await afterListing();
        return listing;
      });
      return saves.rotatedIn(listing);
    },
  };
}

test('a save that no listing showed is gone, once a later one shows that such names are folders', async () => {
  const { make, look } = watchedFolder();
  await make('step_1', { lasts: false });
  await make('epoch_1', { lasts: false });
  expect(await look()).toEqual([]);
  await make('step_2');
  expect(await look()).toEqual(['step_1']);
});

test('a save that begins just after a listing is not taken for one that has gone', async () => {
  const { make, look } = watchedFolder();
  await make('step_1');
  expect(await look(() => make('step_2'))).toEqual([]);
  expect(await look()).toEqual([]);
});
