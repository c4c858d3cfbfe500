import { existsSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import { UserError } from '../../../shared/runtime/errors.js';
import { readTypedFile } from '../../../shared/typed-files/typed-file.js';
import { pairsOf, repeated } from '../flags.js';
import { splitCommand } from './command-line.js';
import { type ConfigValues, type Draft, emptyDraft, jsonOfWord } from './draft.js';

/** Flags that set the request field of their own name. The API checks their values. */
const PLAIN_FLAGS: Record<string, Record<string, string>> = {
  'What it gets:': {
    '--dataset-type <type>': 'object_store, url, s3, path, hf or job, if it cannot be told from the value',
    '--base-model-type <type>': "the base model's type, as for --dataset-type",
    '--unpack': 'also unpack inputs that end in .tar.xz, .tar.bz2 or .tar.zst',
    '--expand-env': 'fill in the variables that values of --env name, such as $OUTPUT_DIR',
    '--setup-command <line>': 'a shell line to run before each attempt',
  },
  'Where and when it runs:': {
    '--nodes <n>': 'how many workers run it together (default: 1)',
    '--min-nodes <n>': 'start on as few workers as this, rather than wait',
    '--gpus <n>': 'how many GPUs it needs, on each node',
    '--requires-gpu': 'the same as --gpus 1',
    '--min-vram-gb <gib>': 'memory per GPU',
    '--min-ram-gb <gib>': "the worker's memory",
    '--min-disk-gb <gib>': "the worker's free disk",
    '--allow-guests': "it may run on a guest's machine, whose owner can then read its code, data and secrets",
    '--priority <n>': 'higher runs first (default: 0)',
    '--depends-on-mode <mode>': 'what --after waits for: completed (default) or ended',
    '--attempt-timeout-seconds <s>': 'fail an attempt that runs longer',
    '--stall-timeout-seconds <s>': 'stop and resume a script that prints and saves nothing for this long',
    '--max-worker-losses <n>': 'how many workers it may lose in a row without a new save (default: 3)',
  },
  'Checkpoints:': {
    '--auto-resume': 'make the Hugging Face Trainer, Lightning or Keras save and resume',
    '--resume-from <job[:checkpoint]>': "start from another job's checkpoint",
    '--test-resume': 'kill it after its first save; "run" then says whether it resumed, and ends it',
    '--output-dir <folder>': 'the folder to checkpoint (default: output; with --auto-resume: .)',
    '--checkpoint-mode <mode>': 'auto (default), interval or explicit',
    '--checkpoint-interval-seconds <s>': 'the longest time between two checkpoints (default: 300)',
    '--keep-checkpoints <n>': 'how many to keep (default: 3)',
  },
  'Options:': {
    '--name <name>': "a label (default: the script's or folder's name)",
    '--group <name>': 'a name to list, await and cancel jobs by',
  },
};

interface JobFlags {
  file?: string;
  dataset?: string;
  baseModel?: string;
  requirements?: string | false;
  requirementsFile?: string;
  resumeArgs?: string;
  config?: string[];
  sweep?: string[];
  env?: string[];
  envFile?: string[];
  secret?: string[];
  label?: string[];
  after?: string[];
  checkpointExclude?: string[];
}

export function addJobFlags(command: Command): Command {
  command
    .usage('[options] [script.py | folder] [-- arguments or command]')
    .argument(
      '[what...]',
      'a script, with its arguments after --; or a folder to send, with the command after --',
    )
    .option('-f, --file <job.yaml>', 'read the job from a YAML or JSON file; flags win over it')
    .option('--dry-run', 'show what would be sent, and send nothing')
    .optionsGroup('What it gets:')
    .option('--dataset <what>', 'a file or folder to send, a URL, or a name to pass on')
    .option(
      '--base-model <what>',
      "a model to start from, given like --dataset; job:JOB is that job's output",
    )
    .option(
      '-c, --config <key=value>',
      'a value for TRAINING_CONFIG; also takes JSON or a file (repeatable)',
      repeated,
    )
    .option('--sweep <key=a,b>', 'one job for each value, as a group (repeatable)', repeated)
    .option(
      '-e, --env <name[=value]>',
      'a variable; without a value, it has the one in your shell (repeatable)',
      repeated,
    )
    .option(
      '--secret <name[=value]>',
      'like --env, but the value is never shown again (repeatable)',
      repeated,
    )
    .option('--env-file <file>', 'variables from a file such as .env (repeatable)', repeated)
    .option(
      '-r, --requirements <file>',
      'requirements.txt (the default), pyproject.toml, uv.lock or environment.yml',
    )
    .addOption(new Option('--requirements-file <file>').hideHelp())
    .option('--no-requirements', 'install nothing')
    .optionsGroup('Where and when it runs:')
    .option('--after <job>', 'wait for this job, and get its output (repeatable)', repeated)
    .option('--label <key=value>', 'a label that the worker must have (repeatable)', repeated)
    .optionsGroup('Checkpoints:')
    .option('--resume-args <words>', 'added to the command when it resumes')
    .option('--checkpoint-exclude <glob>', 'files to leave out (repeatable)', repeated);
  for (const [heading, flags] of Object.entries(PLAIN_FLAGS)) {
    command.optionsGroup(heading);
    for (const [flag, description] of Object.entries(flags)) command.option(flag, description);
  }
  command
    .optionsGroup('Checkpoints:')
    .option('--no-auto-resume', 'turn --auto-resume off, even if BATON_AUTO_RESUME or the job file sets it');
  return command.showHelpAfterError(
    `The script's own flags go after "--". See "baton ${command.name()} --help".`,
  );
}

function variablesOf(flag: string, typed: string[] = []): Record<string, string> {
  return Object.fromEntries(
    typed.map((each) => {
      const [name = '', ...given] = each.split('=');
      const value = given.length > 0 ? given.join('=') : process.env[name];
      if (value !== undefined) return [name, value];
      // What was typed may be the secret itself.
      const which = /^[A-Z_][A-Z\d_]*$/.test(name) ? name : 'the variable named';
      throw new UserError(`${flag}: ${which} is not in your environment. Export it, or give NAME=VALUE.`);
    }),
  );
}

function jsonOfFlagValue(text: string): string {
  try {
    JSON.parse(text);
    return text;
  } catch {
    return jsonOfWord(text);
  }
}

async function withConfigFlag(draft: Draft, typed: string): Promise<ConfigValues> {
  const { configOf, merged, overridden, parseConfig } = await import('./config-keys.js');
  const config = configOf(draft);
  const [, key, value] = /^([^\s={]+)=(.*)$/s.exec(typed) ?? [];
  if (key && value !== undefined && !existsSync(typed))
    return overridden(config, key, jsonOfFlagValue(value));
  const isText = typed.trimStart().startsWith('{');
  return merged(config, isText ? parseConfig('--config', typed) : parseConfig(typed, readTypedFile(typed)));
}

function sweepValuesOf(key: string, list: string): string[] {
  // Commas within brackets or quotes belong to one value.
  const values =
    list
      .match(/(?:\[[^\]]*]|"[^"]*"|[^,])+/g)
      ?.map((value) => value.trim())
      .filter(Boolean) ?? [];
  if (values.length === 0)
    throw new UserError(`--sweep ${key} has no values. Give some, as in --sweep lr=1e-3,1e-4.`);
  return values.map(jsonOfFlagValue);
}

async function layFlagsOver(draft: Draft, command: Command): Promise<void> {
  const flags = command.opts<JobFlags>();
  const request: Record<string, unknown> = draft.request;
  const set = (field: string, value: unknown): void => {
    if (value === undefined) return;
    request[field] = value;
    delete draft.places[field];
  };
  for (const flag of Object.values(PLAIN_FLAGS).flatMap(Object.keys)) {
    const option = new Option(flag);
    set(option.name().replaceAll('-', '_'), command.getOptionValue(option.attributeName()));
  }
  const { env, secrets, worker_labels, depends_on } = draft.request;
  set('env', flags.env && { ...env, ...variablesOf('--env', flags.env) });
  set('secrets', flags.secret && { ...secrets, ...variablesOf('--secret', flags.secret) });
  set('worker_labels', flags.label && { ...worker_labels, ...pairsOf('--label', flags.label) });
  set(
    'depends_on',
    flags.after && [...(depends_on ?? []), ...flags.after.flatMap((ids) => ids.split(/[,\n]/))],
  );
  set('checkpoint_exclude', flags.checkpointExclude);
  set(
    'resume_args',
    flags.resumeArgs &&
      splitCommand(flags.resumeArgs, (problem) => new UserError(`--resume-args ${problem}.`)),
  );
  const requirements = flags.requirements ?? flags.requirementsFile;
  if (requirements !== undefined) {
    draft.requirementsFile =
      requirements === false ? undefined : requirements === '-' ? requirements : resolve(requirements);
    request.requirements = requirements === false ? '' : undefined;
  }
  if (request.setup_command !== undefined) draft.setupLines = undefined;
  draft.envFiles.push(...(flags.envFile ?? []));
  for (const typed of flags.config ?? []) draft.config = await withConfigFlag(draft, typed);
  for (const [key, list] of Object.entries(pairsOf('--sweep', flags.sweep)))
    draft.sweep[key] = sweepValuesOf(key, list);
  // A path on the command line starts from here, not from the job file's folder.
  const fromHere = (typed?: string): string | undefined =>
    typed && existsSync(typed) ? resolve(typed) : typed;
  draft.dataset = fromHere(flags.dataset) ?? draft.dataset;
  draft.baseModel = fromHere(flags.baseModel) ?? draft.baseModel;
}

/** The jobs that the command line describes. */
export async function draftsOf(command: Command): Promise<Draft[]> {
  // Commander drops the "--", but what follows it is the end of its arguments.
  const dashes = process.argv.indexOf('--');
  const tail = dashes < 0 ? [] : process.argv.slice(dashes + 1);
  const [first, ...extra] = command.args.slice(0, command.args.length - tail.length);
  const words = [...extra, ...tail];
  const isJobFile = first !== undefined && /\.(ya?ml|json)$/i.test(first);
  const file = command.opts<JobFlags>().file ?? (isJobFile ? first : undefined);
  const path = first === file ? undefined : first;

  const stat = path && path !== '-' ? statSync(path, { throwIfNoEntry: false }) : undefined;
  if (path !== undefined && path !== '-' && !stat) {
    const asCommand =
      extra.length > 0
        ? ` To run a command in this folder: baton ${command.name()} . -- ${[path, ...words].join(' ')}`
        : '';
    throw new UserError(`There is no script or folder ${JSON.stringify(path)}.${asCommand}`);
  }
  const drafts = file ? (await import('./job-file.js')).readJobFile(file) : [emptyDraft(process.cwd())];
  for (const draft of drafts) {
    if (stat?.isDirectory()) draft.project = path;
    else if (path) {
      draft.script = path;
      draft.commandLines = undefined;
      draft.request = { ...draft.request, command: undefined, training_script: undefined };
    }
    if (words.length > 0 && draft.script) draft.scriptArguments = words;
    else if (words.length > 0) [draft.request.command, draft.commandLines] = [words, undefined];
    await layFlagsOver(draft, command);
  }
  return drafts;
}
