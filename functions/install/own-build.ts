import { existsSync, readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { conflict } from '../api-error.js';

const require = createRequire(import.meta.url);

export const ROOT = dirname(require.resolve('baton-grid/package.json'));
export const MANIFEST: { version: string; engines: { node: string }; bin: { baton: string } } =
  require('baton-grid/package.json');

// The build writes this, with a hash of all sources. It is read now to know later which build this process runs.
const LIST = join(ROOT, 'dist/for-nodes.json');
const listAtStart = existsSync(LIST) ? readFileSync(LIST, 'utf8') : undefined;

/** Baton's own files that its commands need, and the packages that they load. Throws if those are no longer this process's. */
export async function ownBuild(): Promise<{ files: string[]; packages: string[] }> {
  const list = await readFile(LIST, 'utf8').catch(() => undefined);
  if (list && list === listAtStart) return JSON.parse(list);
  throw conflict(
    'restart_needed',
    'Baton was upgraded or rebuilt on the head while it ran. Restart the head, and get a new line from it.',
  );
}
