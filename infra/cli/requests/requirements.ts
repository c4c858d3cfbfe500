import { existsSync, readFileSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import type { FileList } from '../../../shared/client/project-files.js';
import {
  environmentKindOf,
  OUTSIDE_PROJECT,
  splitExtras,
} from '../../../shared/contracts/environment-files.js';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import { UserError } from '../../../shared/runtime/errors.js';
import {
  includeLine,
  includesOf,
  requirementLines,
  USE_WORKER_PACKAGES,
} from '../../../shared/runtime/requirement-lines.js';
import { readTypedFile } from '../../../shared/typed-files/typed-file.js';
import type { Draft } from './draft.js';
import { shown } from './shown-path.js';

/** What a job installs: request fields, and files that must be sent beside those of its folder. */
export interface Requirements {
  fields: JobRequest;
  added: FileList['files'];
}

const OTHER_FILES = ['uv.lock', 'pyproject.toml', 'environment.yml', 'environment.yaml'];
const LISTS_DEPENDENCIES = /^\s*dependencies\s*=|^\[tool\.poetry\.dependencies\]|^\[build-system\]/m;

/** The files that the installer will read once it has read this one. */
function namedBy(path: string, text: string): string[] {
  const beside = (name: string): string => resolve(dirname(path), name);
  if (environmentKindOf(path) === 'uv')
    return ['pyproject.toml', 'uv.lock', '.python-version'].map(beside).filter(existsSync);
  return includesOf(path, text)
    .filter((name) => !name.includes('${'))
    .map(beside);
}

/** The text of this file, and of all that it leads to, by path. */
function readAll(
  path: string,
  texts = new Map<string, string>(),
  includers: string[] = [],
): Map<string, string> {
  if (includers.includes(path) && environmentKindOf(path) === 'pip')
    throw new UserError(`${shown(path)} includes itself.`);
  if (texts.has(path)) return texts;
  const includer = includers.at(-1);
  const text = readTypedFile(path, includer ? `${shown(path)}, which ${shown(includer)} needs` : shown(path));
  texts.set(path, text);
  for (const next of namedBy(path, text)) readAll(next, texts, [...includers, path]);
  return texts;
}

function isWithin(folder: string, path: string): boolean {
  return relative(folder, path).split('/')[0] !== '..';
}

function checkIsEnvironmentFile(path: string): void {
  const name = basename(path);
  if (name === 'uv.lock' && !existsSync(join(dirname(path), 'pyproject.toml')))
    throw new UserError(`${shown(path)} needs the pyproject.toml that it was made from, beside it.`);
  if (/^(poetry\.lock|pdm\.lock|pixi\.(lock|toml)|Pipfile(\.lock)?|setup\.(py|cfg))$/.test(name))
    throw new UserError(
      `Baton cannot install from ${name}. Give a requirements file, pyproject.toml, uv.lock or environment.yml.`,
    );
}

/** The installer reads the files where they lie, so each is sent at its place, even if git ignores it. */
function fromFile(file: string, project: FileList | undefined): Requirements {
  const { path } = splitExtras(file);
  checkIsEnvironmentFile(path);
  const texts = readAll(path);
  const text = texts.get(path) as string;
  const isPip = environmentKindOf(path) === 'pip';
  // Sent as text, a file that stands alone shares its environment with every job that lists the same.
  if (isPip && texts.size === 1) return { fields: { requirements: text || undefined }, added: [] };

  const paths = [...texts.keys()];
  const isInside = project !== undefined && paths.every((each) => isWithin(project.root, each));
  let root = isInside ? project.root : dirname(path);
  while (!paths.every((each) => isWithin(root, each))) root = dirname(root);
  const placeOf = (each: string): string => join(isInside ? '' : OUTSIDE_PROJECT, relative(root, each));
  const isSentAsItIs = (each: string, typed: string): boolean =>
    project?.files.some((sent) => sent.path === placeOf(each) && sent.bytes === Buffer.byteLength(typed)) ===
      true && readFileSync(each, 'utf8') === typed;
  const added = [...texts]
    .filter(([each, typed]) => !isSentAsItIs(each, typed))
    .map(([each, typed]) => ({
      path: placeOf(each),
      bytes: Buffer.byteLength(typed),
      content: Buffer.from(typed),
    }));
  if (!isPip) return { fields: { requirements_file: placeOf(file) }, added };
  // As text, this runs on a worker of any release.
  const marker = [...texts.values()].join('\n').match(USE_WORKER_PACKAGES)?.[0].trim() ?? [];
  return { fields: { requirements: [marker, includeLine(placeOf(path))].flat().join('\n') }, added };
}

/** A file that the job does not use must not stop it, even if it cannot be read. */
function listsDependencies(pyproject: string): boolean {
  try {
    return LISTS_DEPENDENCIES.test(readTypedFile(pyproject));
  } catch {
    return false;
  }
}

function noteUnusedFile(
  home: string,
  { request }: Draft,
  used: string | undefined,
  notes: Set<string>,
): void {
  const name = OTHER_FILES.find((each) => {
    const path = join(home, each);
    return existsSync(path) && (each !== 'pyproject.toml' || listsDependencies(path));
  });
  const installsItself =
    /\b(uv (run|sync)|poetry|pip install|conda|mamba)\b/.test(
      [request.command, request.setup_command].flat().join(' '),
    ) || requirementLines(used ?? '').some((line) => /^(-e\s*)?\.(\/|\[.*)?$/.test(line));
  if (!name || installsItself) return;
  const path = shown(join(home, name));
  notes.add(`${path} is not used. To install from it: -r ${path}`);
}

export function requirementsOf(
  draft: Draft,
  project: FileList | undefined,
  notes: Set<string>,
): Requirements {
  const { request, requirementsFile, script } = draft;
  if (requirementsFile) return fromFile(requirementsFile, project);
  const home = draft.project ?? (script && script !== '-' ? dirname(script) : undefined);
  if (typeof request.requirements === 'string' || !home)
    return { fields: { requirements: request.requirements || undefined }, added: [] };
  const path = resolve(home, 'requirements.txt');
  const found = existsSync(path) ? fromFile(path, project) : undefined;
  if (found) notes.add(`Using ${shown(path)}`);
  noteUnusedFile(home, draft, found?.fields.requirements ?? undefined, notes);
  return found ?? { fields: {}, added: [] };
}
