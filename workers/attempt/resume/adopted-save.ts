import type { JobSpec } from '../../../shared/contracts/submission.js';
import { parentOf } from '../../../shared/runtime/file-names.js';
import { isAutoSave } from '../../checkpoint/detect/auto-saves.js';
import { latestMatch } from '../../checkpoint/detect/latest-save.js';
import type { Found } from '../../checkpoint/files/listing.js';

/** The Trainer's saves, and Lightning's. */
const FRAMEWORK_SAVES = [
  { sign: /(?<=(^|\/)checkpoint-\d+)\/trainer_state\.json$/, glob: 'checkpoint-*' },
  { sign: /(?<=\.ckpt)$/, glob: '*.ckpt' },
];

/**
 * The script's own save that auto_resume starts from, when it goes on from a job that ran without it. Saves in
 * several folders are of several trainings, and nothing says which of them is the script's first.
 */
export async function adoptedSave(spec: JobSpec, written: Found[]): Promise<string | undefined> {
  const applies = spec.auto_resume && spec.resume_from && !spec.resume_from.auto_resume;
  if (!applies || written.some(({ path }) => isAutoSave(path))) return undefined;
  for (const { sign, glob } of FRAMEWORK_SAVES) {
    const saves = written.filter(({ path }) => sign.test(path));
    const folders = new Set(saves.map(({ path }) => parentOf(path.replace(sign, ''))));
    if (folders.size === 1) return latestMatch(glob, saves, spec.output_dir);
  }
  return undefined;
}
