import { posix } from 'node:path';
import type { Settings } from '../../../shared/config/settings.js';
import { abilitiesUsedBy } from '../../../shared/contracts/abilities.js';
import type { ParsedJobRequest } from '../../../shared/contracts/job-request.js';
import type { InputSource, JobSpec, Needs } from '../../../shared/contracts/submission.js';
import { cleanTypedText } from '../../../shared/runtime/typed-text.js';
import { formatBytes, KIB } from '../../../shared/runtime/units.js';
import { badRequest, quoted, tooLarge } from '../../api-error.js';
import { blobOf, inputOf } from './input-source.js';
import { parseJson } from './json-body.js';
import type { SpecContext } from './spec-context.js';
import { checkTorchrun } from './torchrun/check-torchrun.js';

// Linux starts no process that has a longer argument or variable.
const LONGEST_ARGUMENT_BYTES = 128 * KIB - 1;

function checkFitsProcess(field: string, text: string): void {
  if (Buffer.byteLength(text) <= LONGEST_ARGUMENT_BYTES) return;
  throw badRequest(
    `${field} is longer than 128 KiB, which a process cannot be given. Send it as a file in the project or dataset.`,
  );
}

function refuseRoundedNumber(key: string, value: unknown): unknown {
  const rounded = Number.isInteger(value) && !Number.isSafeInteger(value) && Math.abs(value as number) < 1e21;
  if (!rounded) return value;
  throw badRequest(
    `training_config_json: ${quoted(key)} has too many digits to keep exactly. Send the config as JSON text.`,
  );
}

export function configText(config: ParsedJobRequest['training_config_json'], settings: Settings): string {
  const typed = typeof config === 'string';
  const text = typed
    ? cleanTypedText(config).trim() || '{}'
    : JSON.stringify(config ?? {}, refuseRoundedNumber);
  checkFitsProcess('training_config_json', `TRAINING_CONFIG=${text}`);
  if (typed) parseJson(text, 'training_config_json', settings.maxJsonDepth);
  return text;
}

async function projectOf(ref: string, context: SpecContext): Promise<JobSpec['code']> {
  const code = await blobOf('code_ref', ref.slice(-64), context);
  const limit = context.settings.maxProjectBytes;
  if (code.file.bytes <= limit) return code;
  throw tooLarge(
    `code_ref is larger than ${formatBytes(limit)} (BATON_MAX_PROJECT_SIZE). Send data as a dataset.`,
  );
}

function needsOf(request: ParsedJobRequest, inputs: (InputSource | null)[]): Needs {
  const wantsGpu = Boolean(request.requires_gpu || request.min_vram_gb);
  if (wantsGpu && request.gpus === 0)
    throw badRequest('gpus is 0, but requires_gpu or min_vram_gb asks for a GPU.');
  return {
    gpus: request.gpus ?? Number(wantsGpu),
    vram_gb: request.min_vram_gb ?? 0,
    ram_gb: request.min_ram_gb ?? 0,
    disk_gb: request.min_disk_gb ?? 0,
    // Sorted, so that equal needs wait in one queue.
    labels: Object.fromEntries(Object.entries(request.worker_labels ?? {}).sort()),
    paths: inputs.flatMap((input) => (input?.kind === 'path' ? [input.ref] : [])),
  };
}

function nodesOf({ nodes, min_nodes }: ParsedJobRequest): Pick<JobSpec, 'nodes' | 'min_nodes'> {
  if ((min_nodes ?? 1) <= (nodes ?? 1)) return { nodes: nodes ?? 1, min_nodes: min_nodes ?? null };
  throw badRequest(
    `min_nodes is ${min_nodes}, but nodes is ${nodes ?? '1 by default'}. Set nodes to the most that the job can use.`,
  );
}

function priorityOf({ priority }: ParsedJobRequest, { user }: SpecContext): number {
  const most = user?.settings.max_priority ?? Number.POSITIVE_INFINITY;
  const wanted = priority ?? Math.min(0, most);
  if (wanted <= most) return wanted;
  throw badRequest(
    `priority is ${wanted}, but max_priority of ${user?.name} is ${most}. An admin can raise it.`,
  );
}

function outputDirOf(typed: string): string {
  const path = posix.normalize(typed).replace(/(.)\/$/, '$1');
  if (!posix.isAbsolute(path) && path.split('/')[0] !== '..') return path;
  throw badRequest('output_dir must be a folder inside the job\'s own, such as "output" or ".".');
}

function requirementsFileOf({ requirements_file, requirements, code_ref }: ParsedJobRequest): string | null {
  if (!requirements_file) return null;
  if (typedOrNull(requirements)) throw badRequest('Give requirements or requirements_file, not both.');
  const path = posix.normalize(requirements_file);
  if (code_ref && !posix.isAbsolute(path) && path.split('/')[0] !== '..') return path;
  throw badRequest('requirements_file must be a path within the project of code_ref, such as "uv.lock".');
}

function checkProgram({
  training_script,
  command,
  resume_args,
  env,
  secrets,
  setup_command,
}: ParsedJobRequest): void {
  if (!training_script && !command) throw badRequest('One of training_script and command is required.');
  if (training_script && command) throw badRequest('Give training_script or command, not both.');
  if (command?.[0] === '') throw badRequest('command must start with the name of a program.');
  for (const word of [...(command ?? []), ...(resume_args ?? [])]) checkFitsProcess('An argument', word);
  for (const [name, value] of Object.entries({ ...env, ...secrets }))
    checkFitsProcess(name.slice(0, 80), `${name}=${value}`);
  checkFitsProcess('setup_command', setup_command ?? '');
  const twice = Object.keys(secrets ?? {}).find((name) => Object.hasOwn(env ?? {}, name));
  if (twice) throw badRequest(`${quoted(twice)} is in both env and secrets. Keep it in one.`);
}

export function checkDependencyCount({ depends_on }: ParsedJobRequest, settings: Settings): void {
  if ((depends_on?.length ?? 0) <= settings.maxDependencies) return;
  throw badRequest(`depends_on has more than ${settings.maxDependencies} entries (BATON_MAX_DEPENDENCIES).`);
}

function dependenciesOf(
  request: ParsedJobRequest,
  inputs: (InputSource | null)[],
  { settings, resolveDependency }: SpecContext,
): string[] {
  checkDependencyCount(request, settings);
  const sources = inputs.flatMap((input) => (input?.kind === 'reference' && input.job_id) || []);
  return [...new Set([...(request.depends_on ?? []).map(resolveDependency), ...sources])];
}

function typedOrNull(text: string | null | undefined): string | null {
  return text && cleanTypedText(text).trim() ? cleanTypedText(text) : null;
}

/** Checks what the fields say together, and fills in the defaults. */
export async function toJobSpec(request: ParsedJobRequest, context: SpecContext): Promise<JobSpec> {
  const { settings } = context;
  checkProgram(request);
  const dataset = await inputOf('dataset', request, context);
  const baseModel = await inputOf('base_model', request, context);
  const from = request.resume_from ? await context.findResumeSource(request.resume_from) : undefined;
  // The checkpoint leaves out what that job's project held.
  if (from?.code) await blobOf('resume_from', from.code.sha256, context);
  // The saves of a job with auto_resume are of no use without it.
  const autoResume = request.auto_resume ?? from?.auto_resume ?? false;
  const spec: JobSpec = {
    name: request.name ?? null,
    group: request.group ?? null,
    training_script: request.training_script ? cleanTypedText(request.training_script) : null,
    command: request.command ?? null,
    code: request.code_ref ? await projectOf(request.code_ref, context) : null,
    resume_args: request.resume_args ?? [],
    env: request.env ?? {},
    secret_names: Object.keys(request.secrets ?? {}),
    requirements: typedOrNull(request.requirements),
    setup_command: typedOrNull(request.setup_command),
    training_config: configText(request.training_config_json, settings),
    dataset,
    base_model: baseModel,
    needs: needsOf(request, [dataset, baseModel]),
    priority: priorityOf(request, context),
    max_worker_losses: request.max_worker_losses ?? settings.maxWorkerLosses,
    attempt_timeout_seconds:
      request.attempt_timeout_seconds ??
      (settings.attemptTimeoutMs ? settings.attemptTimeoutMs / 1000 : null),
    depends_on: dependenciesOf(request, [dataset, baseModel], context),
    depends_on_mode: request.depends_on_mode ?? 'completed',
    output_dir: outputDirOf(request.output_dir ?? from?.output_dir ?? (autoResume ? '.' : 'output')),
    checkpoint_mode: request.checkpoint_mode ?? 'auto',
    checkpoint_interval_seconds: request.checkpoint_interval_seconds ?? settings.checkpointIntervalMs / 1000,
    keep_checkpoints: request.keep_checkpoints ?? 3,
    checkpoint_exclude: request.checkpoint_exclude ?? [],
    auto_resume: autoResume,
    allow_guests: request.allow_guests ?? false,
    test_resume: request.test_resume ?? false,
    resume_from: from ?? null,
    requirements_file: requirementsFileOf(request),
    unsent_paths: request.unsent_paths ?? [],
    expand_env: request.expand_env ?? false,
    unpack: request.unpack ?? false,
    ...nodesOf(request),
    stall_timeout_seconds: request.stall_timeout_seconds ?? null,
  };
  checkTorchrun(spec);
  const abilities = abilitiesUsedBy(spec);
  if (abilities.length > 0) spec.needs.abilities = abilities;
  if (spec.allow_guests) spec.needs.allow_guests = true;
  if (spec.nodes > 1) spec.needs.nodes = spec.nodes;
  if (spec.min_nodes && spec.min_nodes < spec.nodes) spec.needs.min_nodes = spec.min_nodes;
  if (from?.guest_data) spec.needs.guest_data = from.guest_data;
  return spec;
}
