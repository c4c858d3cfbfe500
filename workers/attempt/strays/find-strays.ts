import { readdir } from 'node:fs/promises';
import { nameFromBytes, pathOnDisk } from '../../../shared/runtime/file-names.js';
import { looksLikeModel } from '../../checkpoint/detect/save-names.js';
import { type Found, look } from '../../checkpoint/files/listing.js';

/** A file that a script saved outside its output folder. Its path starts from the attempt's folder. */
export interface Stray extends Found {
  /** Its path in the archive of strays. */
  name: string;
  /** Its path as the user would write it. */
  shown: string;
}

/** Where in an attempt's folder a script can write. The first that fits names the file. */
const PLACES = [
  { folder: 'job/', name: '', shown: '' },
  { folder: 'tmp/', name: '_tmp/', shown: '/tmp/' },
  { folder: 'run/home/', name: '_home/', shown: '~/' },
  { folder: '', name: '_parent/', shown: '../' },
];
const BATONS_OWN = /^(inputs|spool|run\/(?!home$)[^/]+)$/;
/** Programs keep their downloads and compiled code in these. */
const OF_TOOLS =
  /(^|\/)(\.git|\.?cache|__pycache__|site-packages|node_modules|torchinductor_[^/]*)$|^run\/home\/\./;
/** A model's folder is of little use without these. */
const COMPANION =
  /config|tokenizer|vocab|merges|special_tokens|added_tokens|chat_template|_state\.json$|\.index(\.json)?$/i;

function named(found: Found): Stray {
  const place = PLACES.find(({ folder }) => found.path.startsWith(folder)) as (typeof PLACES)[number];
  const rest = found.path.slice(place.folder.length);
  return { ...found, name: place.name + rest, shown: place.shown + rest };
}

/**
 * The models written since `since` anywhere in the attempt's folder but `output`, newest first, and then their
 * companions. It follows no link, and looks only at files with such names, so a large dataset costs little.
 */
export async function findStrays(attemptDir: string, output: string, since: number): Promise<Stray[]> {
  const writtenAmong = async (paths: string[]): Promise<Stray[]> => {
    const strays: Stray[] = [];
    for (const path of paths) {
      const found = await look(attemptDir, path).catch(() => undefined);
      if (found?.type === 'file' && found.ctimeMs > since) strays.push(named(found));
    }
    return strays;
  };
  const models: Stray[][] = [];
  const companions: Stray[][] = [];
  const prefixes = [''];
  for (const prefix of prefixes) {
    const options = { withFileTypes: true, encoding: 'buffer' } as const;
    const files: string[] = [];
    for (const entry of await readdir(pathOnDisk(attemptDir, prefix), options).catch(() => [])) {
      const path = prefix + nameFromBytes(Buffer.from(entry.name));
      if (path === output || BATONS_OWN.test(path) || OF_TOOLS.test(path)) continue;
      if (entry.isDirectory()) prefixes.push(`${path}/`);
      else files.push(path);
    }
    const here = await writtenAmong(files.filter(looksLikeModel));
    if (here.length === 0) continue;
    models.push(here);
    const isCompanion = (path: string): boolean =>
      COMPANION.test(path.slice(prefix.length)) && !looksLikeModel(path);
    companions.push(await writtenAmong(files.filter(isCompanion)));
  }
  return [...models.flat().sort((a, b) => b.ctimeMs - a.ctimeMs), ...companions.flat()];
}
