import { realpathSync } from 'node:fs';
import { basename, dirname, extname, relative, resolve } from 'node:path';
import type { FileList } from '../../../shared/client/project-files.js';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { readTypedFile } from '../../../shared/typed-files/typed-file.js';
import type { Draft } from './draft.js';
import { requirementsOf } from './requirements.js';
import { shown } from './shown-path.js';
import { unsentNeighbours, unsentOfProject } from './unsent.js';

export interface CodeContext {
  listProject(folder: string, outputDir: string | undefined): Promise<FileList>;
  /** Things the user should hear before the job is sent. */
  notes: Set<string>;
}

function interpreterOf(script: string): string {
  const extension = extname(script).toLowerCase();
  if (extension === '.sh') return 'bash';
  if (extension === '.py' || extension === '') return 'python3';
  const remedy =
    extension === '.ipynb' ? `jupyter nbconvert --to script ${shown(script)}` : 'baton run FOLDER -- COMMAND';
  throw new UserError(`${shown(script)} is not a Python or shell script. Try: ${remedy}`);
}

interface Code {
  fields: JobRequest;
  /** The files to send for `code_ref`. */
  project?: FileList | undefined;
}

/** The same list, or none, if there is nothing to add: jobs that share a list share its upload. */
function withFiles(
  project: FileList | undefined,
  added: FileList['files'],
  root: string,
): FileList | undefined {
  if (added.length === 0) return project;
  const others = project?.files.filter(({ path }) => !added.some((file) => file.path === path)) ?? [];
  const files = [...others, ...added];
  const skipped = project?.skipped.filter(({ path }) => !added.some((file) => file.path === path)) ?? [];
  const bytes = files.reduce((sum, file) => sum + file.bytes, 0);
  return { root, outsideLinks: [], ...project, files, bytes, skipped };
}

function requireProgram({ request, project, places }: Draft): void {
  // A field that is misspelt is for the API to name.
  if (request.command || request.training_script || Object.keys(places).length > 0) return;
  throw new UserError(
    project
      ? `Say what to run in ${shown(project)}, after "--". For example: baton run ${shown(project)} -- python3 train.py`
      : 'Say what to run: a script (baton run train.py), a folder and a command, or -f job.yaml.',
  );
}

function codeOfScript(script: string, draft: Draft, project: FileList | undefined, notes: Set<string>): Code {
  const { request, scriptArguments = [] } = draft;
  if (request.command || request.training_script) {
    throw new UserError(`${draft.places.script}: give only one of script, command and training_script.`);
  }
  const interpreter = interpreterOf(script);
  const source = readTypedFile(script);
  if (source.trim() === '')
    throw new UserError(`${script === '-' ? 'Standard input' : shown(script)} is empty.`);
  if (project) {
    const path = relative(project.root, script);
    if (!project.files.some((file) => file.path === path))
      throw new UserError(`${shown(script)} is not among the files sent from ${shown(project.root)}.`);
    return { fields: { command: [interpreter, path, ...scriptArguments] }, project };
  }
  const unsent_paths = script === '-' ? [] : unsentNeighbours(script, source, interpreter, notes);
  if (interpreter !== 'bash' && scriptArguments.length === 0)
    return { fields: { training_script: source, unsent_paths } };
  if (script === '-')
    throw new UserError('A script from standard input cannot take arguments. Save it to a file.');
  // Only a command takes arguments or runs bash, so the script goes as a project of one file.
  const real = realpathSync(script);
  const [path, content] = [basename(real), Buffer.from(source)];
  return {
    fields: { command: [interpreter, path, ...scriptArguments], unsent_paths },
    project: withFiles(undefined, [{ path, bytes: content.length, content }], dirname(real)),
  };
}

/** Turns a draft's script or folder, and its requirements, into request fields and files. */
export async function codeOf(draft: Draft, { listProject, notes }: CodeContext): Promise<Code> {
  const { script, request } = draft;
  const outputDir = request.output_dir ?? (request.auto_resume === true ? '.' : undefined);
  const folder = draft.project ? await listProject(draft.project, outputDir) : undefined;
  if (!script) requireProgram(draft);
  const code: Code = script ? codeOfScript(script, draft, folder, notes) : { fields: {}, project: folder };
  const { fields, added } = requirementsOf(draft, folder, notes);
  const project = withFiles(code.project, added, draft.folder);
  const origin = script === '-' ? undefined : (script ?? draft.project);
  const unsent = folder && project ? unsentOfProject(project, draft, notes) : code.fields.unsent_paths;
  return {
    fields: {
      name: request.name ?? (origin && basename(resolve(origin))),
      ...fields,
      ...code.fields,
      unsent_paths: unsent?.length ? unsent : request.unsent_paths,
    },
    project,
  };
}
