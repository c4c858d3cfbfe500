import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { basename, delimiter, dirname, join } from 'node:path';
import { writeWheel } from '../../support/archives.js';
import { QUICK_PYTHON } from '../../support/python.js';
import { clientPython } from '../../support/python-client.js';
import { condaChannel } from '../../support/python-projects.js';
import { startMinio } from '../../support/servers.js';
import { tempFolder } from '../../support/temp-folder.js';
import { MICROMAMBA, toolPath, UV } from '../../support/tools.js';

export const PACKAGE = 'alpha';
export const CONDA_FILE = { path: 'share/greeting', text: 'hello' };

export type Supplies = Awaited<ReturnType<typeof startSupplies>>;

function lockedProject(uv: string, wheels: string): Record<string, string> {
  const pyproject = `[project]\nname = "mine"\nversion = "1.0"\nrequires-python = ">=3.8"\ndependencies = ["${PACKAGE}"]\n`;
  const folder = tempFolder({ 'pyproject.toml': pyproject });
  const flags = ['--no-index', '--find-links', wheels, '--no-cache', '--python', QUICK_PYTHON, '--quiet'];
  execFileSync(uv, ['lock', ...flags], { cwd: folder });
  return { 'pyproject.toml': pyproject, 'uv.lock': readFileSync(join(folder, 'uv.lock'), 'utf8') };
}

/** What jobs need from outside Baton: packages, a shared folder, a web server and a bucket. No fault strikes these. */
export async function startSupplies() {
  const [uv, micromamba, python] = [await toolPath(UV), await toolPath(MICROMAMBA), await clientPython()];
  const [shared, wheels] = [tempFolder(), tempFolder()];
  writeWheel(wheels, PACKAGE, `NAME = "${PACKAGE}"`);
  const channel = condaChannel('greeter', { [CONDA_FILE.path]: CONDA_FILE.text });
  const pages = new Map<string, Buffer>();
  const web = createServer((request, response) => response.end(pages.get(basename(request.url ?? ''))));
  await once(web.listen(0, '127.0.0.1'), 'listening');
  const s3 = await startMinio();
  return {
    shared,
    wheels,
    channel,
    s3,
    clientPython: python,
    lockedProject: lockedProject(uv, wheels),
    mounts: [shared, wheels, channel],
    /** With these, a worker's builds ask no package index. */
    workerEnv: {
      PATH: dirname(uv) + delimiter + process.env.PATH,
      HOME: tempFolder(),
      MAMBA_EXE: micromamba,
      PIP_NO_INDEX: '1',
      PIP_FIND_LINKS: wheels,
      UV_OFFLINE: '1',
      UV_PYTHON_DOWNLOADS: 'never',
    },
    /** Gives the URL. */
    publish(name: string, content: Buffer): string {
      pages.set(name, content);
      return `http://127.0.0.1:${(web.address() as AddressInfo).port}/${name}`;
    },
    async stop(): Promise<void> {
      web.close().closeAllConnections();
      await s3.stop();
    },
  };
}
