import { valuesIn } from '../../shared/contracts/run-columns.js';
import type { InputSource, JobSpec } from '../../shared/contracts/submission.js';
import type { Value } from '../../shared/runtime/values.js';
import { argumentsOf } from './command-settings.js';
import { digestOf, shortDigest, shortValue, shownText } from './shown-text.js';

/** Where a setting was given. One that is `whole` is shown only if nothing else tells two runs apart. */
export const SOURCES = ['config', 'env', 'arg', 'job', 'whole'] as const;
export type Source = (typeof SOURCES)[number];

export interface Setting {
  source: Source;
  name: string;
  value: Value;
  /** For an argument that names variables: as it was typed. */
  typed?: string;
}

const MOST_OF_ONE_SOURCE = 1000;
const LONGEST_FILLED_IN = 1000;
const REFERENCE = /\$\{(\w+)\}|\$(\w+)/g;
const JSON_STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

function configValues(text: string): Iterable<[string, Value]> {
  // A seed of 64 bits would lose its last digits as a number.
  const exact = /\d{16}/.test(text)
    ? text.replace(JSON_STRING_OR_NUMBER, (token) => (/^-?\d{16,}$/.test(token) ? `"${token}"` : token))
    : text;
  return valuesIn(JSON.parse(exact), 'config');
}

function inputText(input: InputSource | null): string | null {
  if (input?.kind === 'blob') return `${input.file.filename} ${shortDigest(input.sha256)}`;
  return input && (input.ref ?? 'upload');
}

function codeDigest({ training_script: script, code }: JobSpec): string | null {
  return code ? shortDigest(code.sha256) : script && digestOf(script);
}

/** The fields that can change what a job computes, or how fast. */
function requestValues(spec: JobSpec): [string, Value][] {
  const { needs, resume_from: origin } = spec;
  const fields = {
    code: codeDigest(spec),
    dataset: inputText(spec.dataset),
    base_model: inputText(spec.base_model),
    resume_from: origin && `${origin.job_id}:${origin.checkpoint_id}`,
    requirements: spec.requirements?.trim().replace(/\s*\n/g, ', ') ?? spec.requirements_file,
    setup_command: spec.setup_command,
    gpus: needs.gpus,
    nodes: spec.nodes,
    min_vram_gb: needs.vram_gb,
    min_ram_gb: needs.ram_gb,
    worker_labels: needs.labels,
    attempt_timeout_seconds: spec.attempt_timeout_seconds,
    auto_resume: spec.auto_resume,
  };
  return [...valuesIn(fields, 'job')].filter(([, value]) => value !== null);
}

function settingsFrom(source: Source, values: Iterable<[string, Value]>): Setting[] {
  const settings: Setting[] = [];
  for (const [name, value] of values) {
    if (settings.push({ source, name: shownText(name), value: shortValue(value) }) === MOST_OF_ONE_SOURCE)
      break;
  }
  return settings;
}

/** A secret is not in `env`, so a reference to one stays as it was typed. */
function filledIn(setting: Setting, env: JobSpec['env']): Setting {
  const { value: typed } = setting;
  if (typeof typed !== 'string') return setting;
  const value = typed.replace(REFERENCE, (reference, braced, bare) => {
    const text = Object.hasOwn(env, braced ?? bare) ? env[braced ?? bare] : undefined;
    return text === undefined || text.length > LONGEST_FILLED_IN ? reference : text;
  });
  return value === typed ? setting : { ...setting, value: shownText(value), typed };
}

/** All that was set for a job, in short values that are safe to show. */
export function settingsOf(spec: JobSpec): Setting[] {
  const command = spec.command ?? [];
  const config = settingsFrom('config', configValues(spec.training_config));
  const wholes: [string, Value][] = [];
  if (config.length === MOST_OF_ONE_SOURCE) wholes.push(['config', digestOf(spec.training_config)]);
  // A shell line has more to it than the words of its commands.
  if (command.length > MOST_OF_ONE_SOURCE || command.some((word) => /\s/.test(word)))
    wholes.push(['command', command.join(' ')]);
  // Beside a project, a script is mostly one that a program wrote, with the settings in it. The Python executor's is.
  if (spec.code && spec.training_script) wholes.push(['training_script', digestOf(spec.training_script)]);
  return [
    ...config,
    ...settingsFrom('env', Object.entries(spec.env)),
    ...settingsFrom('arg', argumentsOf(command)).map((setting) => filledIn(setting, spec.env)),
    ...settingsFrom('job', requestValues(spec)),
    ...settingsFrom('whole', wholes),
  ];
}
