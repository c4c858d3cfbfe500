import { readdir } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { quoted } from '../../../shared/runtime/file-names.js';
import { look } from '../files/listing.js';

const MOST_ENTRIES = 5000;
const NOT_A_SAVE = /^(\.|__pycache__$|node_modules$|wandb$)|\.(log|pyc|egg-info)$/;

/** A warning if the script has written files in its own folder since `since`. For when the output is empty. */
export async function straySavesWarning(
  jobDir: string,
  outputDir: string,
  since: number,
): Promise<string | undefined> {
  const output = relative(jobDir, outputDir);
  const folders = output === '' ? [] : [''];
  let seen = 0;
  for (const folder of folders) {
    for (const name of await readdir(join(jobDir, folder)).catch(() => [])) {
      const path = join(folder, name);
      if (++seen > MOST_ENTRIES) return undefined;
      if (path === output || NOT_A_SAVE.test(name)) continue;
      const found = await look(jobDir, path).catch(() => undefined);
      if (found?.type === 'folder') folders.push(path);
      if (found?.type === 'file' && found.ctimeMs > since) {
        const suggestion = path.includes('/') ? path.slice(0, path.indexOf('/')) : '.';
        return (
          `The script wrote ${quoted(path)}, but only ${quoted(output)} is checkpointed, and that is empty. ` +
          `Save into $OUTPUT_DIR, or set output_dir to ${quoted(suggestion)}.`
        );
      }
    }
  }
  return undefined;
}
