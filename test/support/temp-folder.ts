import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  realpathSync,
  statfsSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterThisProcess } from '../../infra/local/processes/child-processes.js';

const MEMORY = '/dev/shm';
const ENOUGH_MEMORY_BYTES = 6 * 2 ** 30;

const roots = new Map<string, string>();

function folderIn(parent: string): string {
  let root = roots.get(parent);
  if (!root) {
    root = realpathSync(mkdtempSync(join(parent, 'baton-test-')));
    roots.set(parent, root);
    // Some tests run as another user.
    chmodSync(root, 0o755);
    // The pause lets the servers that write there die first.
    afterThisProcess('sleep 1; chmod -R u+rwx "$1"; rm -rf "$1"', root);
  }
  return mkdtempSync(`${root}/`);
}

/** A new folder with these files. It is removed when the test file's process ends, however it ends. */
export function tempFolder(files: Record<string, string | Uint8Array> = {}): string {
  const folder = folderIn(tmpdir());
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return folder;
}

/**
 * The same for a server's data or a store. Where there is room, a test keeps those in memory, since every fsync of
 * theirs would wait for the writes of all other tests. Benchmarks and the long chaos runs keep them on disk.
 */
export function dataFolder(): string {
  const memory = process.env.VITEST && existsSync(MEMORY) ? statfsSync(MEMORY) : undefined;
  return memory && memory.bavail * memory.bsize >= ENOUGH_MEMORY_BYTES ? folderIn(MEMORY) : tempFolder();
}
