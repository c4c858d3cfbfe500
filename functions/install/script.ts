import { readFile } from 'node:fs/promises';
import { machine } from 'node:os';
import { singleQuoted } from '../../shared/runtime/shell-quoting.js';
import { ownDownloads } from './downloads.js';
import { MANIFEST } from './own-build.js';

const beside = (name: string): Promise<string> => readFile(new URL(name, import.meta.url), 'utf8');

/** The text of install.sh. It depends only on the installed Baton and its Node, so its hash outlasts a restart. */
export async function installScript(): Promise<string> {
  const { package: archive, node } = await ownDownloads();
  const head = {
    version: MANIFEST.version,
    main: MANIFEST.bin.baton,
    oldest_node: MANIFEST.engines.node.replace('>=', ''),
    package: { sha256: archive.sha256, bytes: archive.bytes },
    node: node && { sha256: node.sha256, bytes: node.bytes, machine: machine() },
  };
  const [shell, python] = await Promise.all([beside('install.sh'), beside('installer.py')]);
  const values = { head: JSON.stringify(head), installer: python };
  return shell.replace(
    /^(head|installer)=''$/gm,
    (_, name: keyof typeof values) => `${name}=${singleQuoted(values[name])}`,
  );
}
