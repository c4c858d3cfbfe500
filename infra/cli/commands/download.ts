import type { Command } from 'commander';
import { addApiFlags, clientOf } from '../api-access.js';
import { addExamples, repeated } from '../flags.js';
import { findJob, JOB_ARGUMENT } from '../job-lookup.js';
import { saveOutput } from '../save-output.js';
import { onStopSignal } from '../signals.js';
import { print, printJson } from '../terminal.js';

interface Flags {
  output?: string;
  checkpoint?: string;
  only?: string[];
  strays?: boolean;
  overwrite?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .argument('<job>', JOB_ARGUMENT)
    .argument('[destination]', 'a folder to unpack into, or a .tar.gz or .zip (default: baton-output/ID)')
    .option('-o, --output <destination>', 'the destination, given as a flag')
    .option('--only <glob>', 'only the files that match; may be repeated. "baton files" lists them', repeated)
    .option('--checkpoint <id>', 'an earlier checkpoint; "baton status --checkpoints" lists them')
    .option('--strays', 'the models that the job saved outside its output folder, in place of a checkpoint')
    .option('--overwrite', 'replace files that are already there')
    .option('--json', 'print JSON');
  addApiFlags(command).action(async (typed: string, destination: string | undefined, flags: Flags) => {
    const job = await findJob(clientOf(command), typed);
    // An orderly exit removes the partial download.
    onStopSignal((status) => process.exit(status));
    const path = await saveOutput(job, destination ?? flags.output, flags);
    if (flags.json) printJson({ job_id: job.id, path });
    else print(path);
  });
  addExamples(
    command,
    'baton download k3f9',
    'baton download k3f9 models/best',
    'baton download k3f9 weights.zip',
    "baton download k3f9 . --only '*.safetensors' --only config.json",
  );
}
