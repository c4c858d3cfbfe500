// Plain JavaScript, because it runs before anything is compiled.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, existsSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('../..', import.meta.url));
const dist = join(root, 'dist');
const ASSET = /\.(lua|py|html|css|svg)$/;

rmSync(dist, { recursive: true, force: true });
const compiled = spawnSync(join(root, 'node_modules/.bin/tsc'), { cwd: root, stdio: 'inherit' });
for (const folder of ['functions', 'shared', 'workers'].filter((name) => existsSync(join(root, name)))) {
  cpSync(join(root, folder), join(dist, folder), {
    recursive: true,
    filter: (path) => ASSET.test(path) || statSync(path).isDirectory(),
  });
}
const main = join(dist, 'infra/cli/main.js');
if (existsSync(main)) chmodSync(main, 0o755);
process.exit(compiled.status ?? 1);
