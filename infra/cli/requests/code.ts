import { existsSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, extname, join, relative, resolve } from 'node:path';
import type { FileList } from '../../../shared/client/project-files.js';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import { UserError } from '../../../shared/runtime/errors.js';
import type { Draft } from './draft.js';
import { readRequirements } from './requirements.js';
import { readTypedFile } from './typed-file.js';

export interface CodeContext {
  listProject(folder: string, outputDir: string | undefined): Promise<FileList>;
  /** Things the user should hear before the job is sent. */
  notes: Set<string>;
}

function shown(path: string): string {
  return relative('.', path) || '.';
}

function interpreterOf(script: string): string {
  const extension = extname(script).toLowerCase();
  if (extension === '.sh') return 'bash';
  if (extension === '.py' || extension === '') return 'python3';
  const remedy =
    extension === '.ipynb' ? `jupyter nbconvert --to script ${shown(script)}` : 'baton run FOLDER -- COMMAND';
  throw new UserError(`${shown(script)} is not a Python or shell script. Try: ${remedy}`);
}

/** A script that is sent alone cannot import its neighbours. */
function noteMissingNeighbours(script: string, source: string, notes: Set<string>): void {
  const folder = dirname(script);
  const imported = [...source.matchAll(/^[ \t]*(?:from|import)[ \t]+(\w+)/gm)].map(
    ([, name]) => name as string,
  );
  const neighbour = imported.find((name) =>
    [`${name}.py`, `${name}/__init__.py`].some((path) => existsSync(join(folder, path))),
  );
  if (!neighbour) return;
  const remedy = `baton run ${shown(folder)} -- python3 ${basename(script)}`;
  notes.add(
    `warning: ${basename(script)} imports ${neighbour}, but only the script is sent. To send its folder: ${remedy}`,
  );
}

function requirementsFor(
  { request, folder, script, project }: Draft,
  notes: Set<string>,
): string | undefined {
  const given = request.requirements;
  // In a job file the field may name a file.
  if (given && /^[^\s=<>]+\.(txt|in)$/.test(given.trim()))
    return readRequirements(resolve(folder, given.trim()));
  if (typeof given === 'string') return given || undefined;
  const home = project ?? (script && script !== '-' ? dirname(script) : undefined);
  const path = home && join(home, 'requirements.txt');
  if (!path || !existsSync(path)) return undefined;
  notes.add(`Using ${shown(path)}`);
  return readRequirements(path);
}

/** Turns a draft's script or folder into request fields, and the files to send for `code_ref`. */
export async function codeOf(
  draft: Draft,
  context: CodeContext,
): Promise<{ fields: JobRequest; project?: FileList | undefined }> {
  const { script, scriptArguments = [], project, request } = draft;
  const origin = script === '-' ? undefined : (script ?? project);
  const fields: JobRequest = {
    name: request.name ?? (origin && basename(resolve(origin))),
    requirements: requirementsFor(draft, context.notes),
  };
  const outputDir = request.output_dir ?? (request.auto_resume === true ? '.' : undefined);
  const files = project ? await context.listProject(project, outputDir) : undefined;
  if (!script) {
    // A field that is misspelt is for the API to name.
    if (request.command || request.training_script || Object.keys(draft.places).length > 0)
      return { fields, project: files };
    throw new UserError(
      project
        ? `Say what to run in ${shown(project)}, after "--". For example: baton run ${shown(project)} -- python3 train.py`
        : 'Say what to run: a script (baton run train.py), a folder and a command, or -f job.yaml.',
    );
  }
  if (request.command || request.training_script) {
    throw new UserError(`${draft.places.script}: give only one of script, command and training_script.`);
  }

  const interpreter = interpreterOf(script);
  const source = readTypedFile(script);
  if (source.trim() === '')
    throw new UserError(`${script === '-' ? 'Standard input' : shown(script)} is empty.`);
  if (files) {
    const path = relative(files.root, script);
    if (!files.files.some((file) => file.path === path))
      throw new UserError(`${shown(script)} is not among the files sent from ${shown(files.root)}.`);
    return { fields: { ...fields, command: [interpreter, path, ...scriptArguments] }, project: files };
  }
  if (script !== '-') noteMissingNeighbours(script, source, context.notes);
  if (interpreter === 'bash')
    return { fields: { ...fields, command: ['bash', '-c', source, basename(script), ...scriptArguments] } };
  if (scriptArguments.length === 0) return { fields: { ...fields, training_script: source } };
  if (script === '-')
    throw new UserError('A script from standard input cannot take arguments. Save it to a file.');
  // Only a command takes arguments, so the script goes as a project of one file.
  const real = realpathSync(script);
  const [path, bytes] = [basename(real), statSync(real).size];
  return {
    fields: { ...fields, command: [interpreter, path, ...scriptArguments] },
    project: { root: dirname(real), files: [{ path, bytes }], bytes, skipped: [], outsideLinks: [] },
  };
}
