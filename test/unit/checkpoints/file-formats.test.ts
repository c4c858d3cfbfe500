import { expect, test } from 'vitest';
import { inspect } from '../../../workers/checkpoint/detect/file-formats.js';
import { look } from '../../../workers/checkpoint/files/listing.js';
import { tempFolder } from '../../support/temp-folder.js';

const raw = (bytes: string) => Buffer.from(bytes, 'latin1');

test.each([
  ['weights that begin with a bracket', raw('[\x004\x15L\xb3\x96+'), 'binary', false],
  ['weights that begin with a space and a brace', raw(' {\xb4\x9cp[\xfa\xe4'), 'binary', false],
  ['nothing but zeros', Buffer.alloc(100), 'binary', false],
  ['JSON whose first 512 bytes end inside a character', `["a${'é'.repeat(600)}"]`, 'json', false],
  ['JSON that was cut inside a character', raw('["\xc3'), 'json', true],
  ['JSON that half fills a mapped file', '{"step": \0\0\0\0', 'json', true],
])('%s', async (_, content, format, lacksEnd) => {
  const folder = tempFolder({ state: content });
  expect(await inspect(folder, await look(folder, 'state'))).toEqual({ format, lacksEnd });
});
