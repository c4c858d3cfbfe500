import { realpath } from 'node:fs/promises';
import { join, relative } from 'node:path';
import type { JobSpec } from '../../../shared/contracts/submission.js';
import { descriptors, readAt } from '../../../shared/runtime/descriptors.js';
import { baseNameOf } from '../../../shared/runtime/file-names.js';
import { MIB } from '../../../shared/runtime/units.js';
import { saveFolderOf } from '../../checkpoint/detect/latest-save.js';
import { type Found, look } from '../../checkpoint/files/listing.js';
import { openListed } from '../../checkpoint/files/read-listed.js';
import { isWithin } from '../../disk/folders.js';

const OF_A_FRAMEWORK = /(^|\/)trainer_state\.json$|(epoch=\d+.*|last|best)\.ckpt$|\.(keras|h5)$/;
/** An option of argparse or click, with its definition up to the next one. */
const OPTION = /["'](--[\w-]+)["']([\s\S]{0,300}?)(?=add_argument|\.option\(|$)/g;
/** The likelier first. */
const NAMES_OF_RESUME_FLAG = [
  /resume/,
  /restore|continue/,
  /^--(load[-_]?)?(ckpt|checkpoint)([-_](path|file))?$/,
];

export interface Situation {
  spec: JobSpec;
  jobDir: string;
  /** All that the script had written. */
  written: Found[];
  /** The largest file of its newest save. */
  save: string;
}

/** The text of the project's Python files that the command names. */
async function scriptSource({ spec, jobDir }: Situation): Promise<string> {
  const names = (spec.command ?? []).join(' ').match(/[\w./-]+\.py\b/g) ?? [];
  const folder = await realpath(jobDir);
  const sources = [spec.training_script ?? ''];
  for (const name of names.slice(0, 3)) {
    // The worker reads from outside the sandbox, so no link may lead it elsewhere.
    const path = await realpath(join(folder, name)).catch(() => '');
    const found = isWithin(folder, path) ? await look(folder, relative(folder, path)) : undefined;
    if (found?.type !== 'file') continue;
    const fd = await openListed(folder, found);
    sources.push(String(await readAt(fd, 0, Math.min(found.size, MIB)).finally(() => descriptors.close(fd))));
  }
  return sources.join('\n');
}

function referenceTo(save: string): string {
  if (saveFolderOf(save)) return `\${BATON_LATEST_CHECKPOINT}`;
  return `\${latest:${baseNameOf(save).replace(/(\d+(\.\d+)?(?=.*\.)|[^\w.=-])+/g, '*')}}`;
}

/** What to give to --resume-args, if the script is known to have a flag for that. */
function ownResumeArguments(source: string, save: string): string | undefined {
  const options = [...source.matchAll(OPTION)].map(([, flag = '', definition = '']) => ({
    flag,
    definition,
  }));
  const [option] = NAMES_OF_RESUME_FLAG.flatMap((name) => options.filter(({ flag }) => name.test(flag)));
  if (option)
    return /store_true|is_flag/.test(option.definition) ? option.flag : `${option.flag} ${referenceTo(save)}`;
  if (/\.resume_from_checkpoint\b/.test(source)) return `--resume_from_checkpoint ${referenceTo(save)}`;
  if (/\bckpt_path\b/.test(source) && /\bhydra\b/.test(source)) return `ckpt_path=${referenceTo(save)}`;
  if (/\binit_from == ['"]resume/.test(source)) return '--init_from=resume';
  return undefined;
}

/** The flags that would make a script resume. */
export async function adviceOnResuming(situation: Situation): Promise<string> {
  const { spec, written, save } = situation;
  const own = ownResumeArguments(await scriptSource(situation).catch(() => ''), save);
  const ways: string[] = [];
  if (!spec.auto_resume && written.some(({ path }) => OF_A_FRAMEWORK.test(path))) ways.push('--auto-resume');
  if (own && own !== spec.resume_args.join(' ')) ways.push(`--resume-args '${own}'`);
  if (ways.length > 0) return `Run it with ${ways.join(', or with ')}`;
  if (spec.resume_args.length > 0)
    return 'Check that its --resume-args are those by which the script loads a save';
  const orAuto = spec.auto_resume
    ? ''
    : ', or with --auto-resume if it uses the Hugging Face Trainer, Lightning or Keras';
  return `Run it with --resume-args '--resume ${referenceTo(save)}', putting the script's own flag for --resume${orAuto}`;
}
