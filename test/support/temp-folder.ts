import { chmodSync, mkdirSync, mkdtempSync, realpathSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterThisProcess } from '../../infra/local/processes/child-processes.js';

let root: string | undefined;

/** A new folder with these files. It is removed when the test file's process ends, however it ends. */
export function tempFolder(files: Record<string, string | Uint8Array> = {}): string {
  if (!root) {
    root = realpathSync(mkdtempSync(join(tmpdir(), 'baton-test-')));
    // Some tests run as another user.
    chmodSync(root, 0o755);
    // The pause lets the servers that write there die first.
    afterThisProcess('sleep 1; chmod -R u+rwx "$1"; rm -rf "$1"', root);
  }
  const folder = mkdtempSync(`${root}/`);
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return folder;
}
