import type { Command } from 'commander';
import { type CheckpointChoice, isCheckpointGone, listFiles } from '../../../shared/client/files.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { formatBytes, plural } from '../../../shared/runtime/units.js';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples } from '../flags.js';
import { findJob, JOB_ARGUMENT } from '../job-lookup.js';
import { noMatch, savedNothing } from '../save-output.js';
import { note, paint, print, printJson } from '../terminal.js';

const SIZE_WIDTH = 9;

/** In quotes and with escapes, if it has a character that would not show, or would act on the terminal. */
function shown(path: string): string {
  if (!/[\p{C}\p{Zl}\p{Zp}]|^[\s"]|\s$/u.test(path)) return path;
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(path).replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (found) =>
    found.split('').map(escaped).join(''),
  );
}

export function define(command: Command): void {
  command
    .argument('<job>', JOB_ARGUMENT)
    .argument('[glob...]', 'only the files that match; quote it, so that your shell leaves it alone')
    .option('--checkpoint <id>', 'an earlier checkpoint; "baton status --checkpoints" lists them')
    .option('--strays', 'the models that the job saved outside its output folder, in place of a checkpoint')
    .option('--json', 'print JSON');
  addApiFlags(command).action(
    async (typed: string, glob: string[], flags: CheckpointChoice & { json?: boolean }) => {
      const baton = clientOf(command);
      const job = await findJob(baton, typed);
      const { checkpoint, files } = await listFiles(baton.connection, job.id, { ...flags, glob }).catch(
        async (error) => {
          const hasNone = isCheckpointGone(error) && !flags.checkpoint && !flags.strays;
          throw hasNone ? new UserError(savedNothing(await job.status())) : error;
        },
      );
      if (flags.json) return printJson({ job_id: job.id, checkpoint, files });
      if (files.length === 0 && glob.length > 0) throw new UserError(noMatch(job.id, glob));
      const lines = files.map(
        ({ path, size, link }) =>
          `${formatBytes(size).padStart(SIZE_WIDTH)}  ${shown(path)}${link ? ` -> ${shown(link)}` : ''}`,
      );
      if (files.length > 0)
        print([paint('dim', `${'SIZE'.padStart(SIZE_WIDTH)}  PATH`), ...lines].join('\n'));
      const bytes = files.reduce((sum, { size }) => sum + size, 0);
      note(`${plural(files.length, 'file')}, ${formatBytes(bytes)}, in checkpoint ${checkpoint}`);
    },
  );
  addExamples(command, 'baton files k3f9', "baton files k3f9 '*.safetensors' samples");
}
