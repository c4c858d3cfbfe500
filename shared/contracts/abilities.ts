import { environmentKindOf } from './environment-files.js';
import type { JobSpec, Needs } from './submission.js';

/** `${latest:GLOB}` in `resume_args`. The glob may hold one level of braces. */
export const LATEST_REFERENCE = /\$\{latest:((?:[^{}]|\{[^{}]*\})+)\}/g;

type Request = Omit<JobSpec, 'needs'>;

/** What workers have learnt since the first release: how a user knows each, and which jobs use it. */
const ABILITIES: Record<string, { label: string; isUsedBy(job: Request): boolean }> = {
  auto_resume: { label: 'auto_resume', isUsedBy: (job) => job.auto_resume },
  resume_from: { label: 'resume_from', isUsedBy: (job) => job.resume_from !== null },
  test_resume: { label: 'test_resume', isUsedBy: (job) => job.test_resume },
  latest_glob: {
    label: `\${latest:GLOB}`,
    isUsedBy: (job) => job.resume_args.some((word) => word.search(LATEST_REFERENCE) >= 0),
  },
  save_file: {
    label: 'BATON_SAVE_FILE',
    isUsedBy: (job) =>
      [job.training_script, job.command].flat().some((text) => text?.includes('BATON_SAVE_FILE')),
  },
  requirements_file: { label: 'requirements_file', isUsedBy: (job) => job.requirements_file !== null },
  expand_env: { label: 'expand_env', isUsedBy: (job) => job.expand_env },
  unpack: { label: 'unpack', isUsedBy: (job) => job.unpack },
  stall_timeout: { label: 'stall_timeout_seconds', isUsedBy: (job) => job.stall_timeout_seconds !== null },
  nodes: { label: 'several nodes', isUsedBy: (job) => job.nodes > 1 },
  s3_input: {
    label: 'an s3:// input',
    isUsedBy: (job) =>
      [job.dataset, job.base_model].some((input) => input?.kind === 'url' && /^s3:/i.test(input.ref)),
  },
  job_input: {
    label: "an input that is a job's output",
    isUsedBy: (job) =>
      [job.dataset, job.base_model].some((input) => input?.kind === 'reference' && input.job_id),
  },
};

/** What no job needs: the worker hands off a single job when asked, and lets its owner into one. */
export const HAND_OFF = 'hand_off';
export const WAY_IN = 'way_in';
/** It finds a submission that is still in its batch's bundle. No job needs that either. */
export const BUNDLES = 'bundles';

/** The newest format of checkpoints that this version reads and writes. */
export const CHECKPOINT_FORMAT = 2;
const READS_FORMAT = 'checkpoint_format_';

/** Every worker reads format 1. */
function abilitiesToRead(format = 1): string[] {
  return format > 1 ? [...abilitiesToRead(format - 1), READS_FORMAT + format] : [];
}

/** Programs that only some workers have, by the kind of environment that each builds. */
const INSTALLERS = { uv: 'uv', conda: 'micromamba, mamba or conda' };

/** What a worker of this version reports. */
export function abilitiesOfWorker(has: Record<keyof typeof INSTALLERS, boolean>): string[] {
  return [
    ...Object.keys(ABILITIES),
    HAND_OFF,
    WAY_IN,
    BUNDLES,
    ...abilitiesToRead(CHECKPOINT_FORMAT),
    ...Object.entries(has).flatMap(([name, isThere]) => (isThere ? name : [])),
  ];
}

export function abilitiesUsedBy(job: Request): string[] {
  const kind = environmentKindOf(job.requirements_file ?? '');
  return [
    ...Object.keys(ABILITIES).filter((name) => ABILITIES[name]?.isUsedBy(job)),
    ...(kind === 'pip' ? [] : [kind]),
    ...abilitiesToRead(job.resume_from?.format),
  ];
}

/** Those that a job was submitted with, and the one that its checkpoints have come to need. */
export function abilitiesNeeded({ abilities = [], checkpoint_format }: Needs): string[] {
  return checkpoint_format ? [...abilities, ...abilitiesToRead(checkpoint_format)] : abilities;
}

/** What a job that waits for this ability needs, and what is the matter with the workers. */
export function describeAbility(name: string): { wanted: string; shortfall: string } {
  if (name === 'uv' || name === 'conda')
    return {
      wanted: `${INSTALLERS[name]} for its environment`,
      shortfall: "no worker has it (put it on a worker's PATH, and restart that worker)",
    };
  const label = ABILITIES[name]?.label ?? name.replace(READS_FORMAT, 'a checkpoint of format ');
  return {
    wanted: `a newer worker, for ${label}`,
    shortfall: 'no worker has been upgraded',
  };
}
