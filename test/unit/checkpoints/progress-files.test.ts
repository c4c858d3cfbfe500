import { utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { changesBetween } from '../../../workers/checkpoint/detect/changes.js';
import { FileRoles } from '../../../workers/checkpoint/detect/file-roles.js';
import { listFolder } from '../../../workers/checkpoint/files/listing.js';
import { tempFolder } from '../../support/temp-folder.js';

const NAMES = { a: 'model.pt', b: 'optim.pt', s: 'trainer_state.json', m: 'run.json' };

/** Each word is what is written before one look. A capital is written on while that look is under way. */
async function progressAfter(looks: string): Promise<string[]> {
  const folder = tempFolder();
  let [listing, clock] = [new Map(), 0];
  const roles = new FileRoles(folder, listing, 5000);
  const write = (letter: string) => {
    const path = join(folder, NAMES[letter.toLowerCase()]);
    writeFileSync(path, '{}');
    utimesSync(path, ++clock, clock);
  };
  for (const word of [...looks.split(' '), '', '']) {
    for (const letter of word) write(letter);
    const before = listing;
    listing = await listFolder(folder);
    const askOpenFiles = async () => {
      for (const letter of word.match(/[A-Z]/g) ?? []) write(letter);
      return [];
    };
    await roles.noteLook(listing, await changesBetween(before, listing), askOpenFiles, false);
  }
  return Object.values(NAMES).filter((name) => roles.roleOf(name) === 'progress');
}

test.each([
  's a b s a b s a b s a b',
  'a b s a b s a b s a b s',
  'sab s a b s ab sa b sab sab',
  'a b S   a b S   a b',
])('a small file that every save writes once is part of it: %s', async (looks) => {
  expect(await progressAfter(looks)).toEqual([]);
});

test.each(['s a b m m  s a b', 's a m b m s a m b m s a m b m'])(
  'one that is written more often is progress: %s',
  async (looks) => {
    expect(await progressAfter(looks)).toEqual(['run.json']);
  },
);
