import { join } from 'node:path';
import { LATEST_REFERENCE } from '../../../shared/contracts/abilities.js';
import type { JobSpec } from '../../../shared/contracts/submission.js';
import { latestMatch } from '../../checkpoint/detect/latest-save.js';
import type { Found } from '../../checkpoint/files/listing.js';
import { expand, namesReferencedIn } from '../../process/command-line.js';
import type { Variables } from '../../process/worker-variables.js';

/** The job's `resume_args`, with variables and `${latest:GLOB}` filled in; or none, if any of those is not to be had. */
export async function resumeArguments(
  { spec, warn }: { spec: JobSpec; warn: (text: string) => void },
  variables: Variables,
  written: Found[],
): Promise<string[]> {
  const output = variables.OUTPUT_DIR as string;
  const unset = spec.resume_args.flatMap(namesReferencedIn).filter((name) => !Object.hasOwn(variables, name));
  const missing = new Set(unset.map((name) => `${name} is not set`));
  const words: string[] = [];
  for (const word of spec.resume_args) {
    // Every second piece is a glob. A file's name is never expanded in turn.
    const pieces = expand(word.split(LATEST_REFERENCE), variables);
    for (let at = 1; at < pieces.length; at += 2) {
      const glob = pieces[at] as string;
      const within = glob.startsWith(`${output}/`) ? glob.slice(output.length) : glob;
      const path = await latestMatch(within, written, spec.output_dir);
      if (path === undefined) missing.add(`nothing that the script saved matches ${glob}`);
      pieces[at] = join(output, path ?? '');
    }
    words.push(pieces.join(''));
  }
  if (missing.size === 0) return words;
  warn(
    `Leaving out resume_args, because ${[...missing].join(' and ')}. The script starts as it did the first time.`,
  );
  return [];
}
