import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import {
  type EnvironmentKind,
  environmentKindOf,
  OUTSIDE_PROJECT,
  splitExtras,
} from '../../shared/contracts/environment-files.js';
import {
  includeLine,
  installsFromProject,
  requirementLines,
  USE_WORKER_PACKAGES,
} from '../../shared/runtime/requirement-lines.js';
import { cleanTypedText } from '../../shared/runtime/typed-text.js';
import { JobFailure } from '../failures.js';
import type { Variables } from '../process/worker-variables.js';
import type { Build } from './build.js';
import { mayNameProjectFiles, variablesForBuild, versionWithoutHistory } from './build-variables.js';
import { Manifests } from './manifests.js';
import { buildWithConda } from './with-conda.js';
import { buildWithPip } from './with-pip.js';
import { buildWithUv } from './with-uv.js';

/** The environment that a job asks for. */
export interface Wish {
  requirements: string | null;
  requirementsFile: string | null;
  /** The hash of its project. */
  project: string | null;
  owner: string | undefined;
  /** Its `env` and `secrets`. */
  variables: Variables;
}

/** What the users of a built environment need to know of it. */
export const Built = z.object({
  /** Where in the build's folder it is. */
  subfolder: z.string().default(''),
  activation: z.record(z.string(), z.string()).default({}),
  /** The project's hash, if the build compiled or copied some of its code. */
  only_for: z.string().nullable().default(null),
  /** See project_install.py. */
  has_generated: z.boolean().default(false),
  has_pointers: z.boolean().default(false),
});
export type Built = z.infer<typeof Built>;

export interface Recipe {
  kind: EnvironmentKind;
  /** Everything that decides what gets installed. Null if that cannot be told, and so no other attempt may use it. */
  identity: unknown[] | null;
  variables: Variables;
  build(build: Build): Promise<Built>;
}

const Kept = z.object({ has_generated: z.boolean(), has_pointers: z.boolean(), holds_code: z.boolean() });

async function pipRecipe(typed: string, wish: Wish, manifests: Manifests): Promise<Recipe | null> {
  const requirements = cleanTypedText(typed);
  if (requirementLines(requirements).length === 0) return null;
  await manifests.addIncludes('requirements.txt', requirements);
  const allText = `${requirements}\n${manifests.allText}`;
  const variables = variablesForBuild(wish.variables, requirementLines(allText).join('\n'));
  const isShared = manifests.areComplete && !requirementLines(allText).some(installsFromProject);
  const project = mayNameProjectFiles(variables) ? wish.project : null;
  const included = [...manifests.texts].map(([path, text]) => [path, requirementLines(text ?? '')]);
  return {
    kind: 'pip',
    identity: isShared
      ? [requirementLines(requirements), included, USE_WORKER_PACKAGES.test(allText), project]
      : null,
    variables,
    build: (build) =>
      buildWithPip(build, { requirements, allText, isOfProject: !isShared || project !== null }).then(() =>
        Built.parse({}),
      ),
  };
}

async function projectRecipe(file: string, wish: Wish, manifests: Manifests): Promise<Recipe> {
  const { path, extras } = splitExtras(file);
  const kind = environmentKindOf(path);
  const { packages, hasWheels } = await manifests.addAll();
  const variables = {
    ...versionWithoutHistory(manifests),
    ...variablesForBuild(wish.variables, manifests.allText),
  };
  const project = hasWheels || !manifests.areComplete || mayNameProjectFiles(variables) ? wish.project : null;
  return {
    kind,
    // Building a project runs its code, so one user's build is not for another.
    identity: [file, [...manifests.texts], packages, project, wish.owner],
    variables,
    async build(build) {
      if (!build.launcher.installers[kind === 'uv' ? 'uv' : 'conda'])
        throw new JobFailure('setup_failed', `${path} needs ${kind}, which this worker no longer has`);
      const marker = join(build.scratchDir, 'build-began');
      await writeFile(marker, '');
      const prefix = join(build.folder, 'env');
      const builder = kind === 'uv' ? buildWithUv : buildWithConda;
      const hasProject = !path.startsWith(`${OUTSIDE_PROJECT}/`);
      const activation = await builder(build, prefix, { path, extras, manifests, hasProject });
      const { python, sandboxed } = build.launcher;
      const keep = [
        ...[python.executable, '-I', build.tool('project_install.py'), 'keep', prefix, build.folder],
        ...[build.seen(build.projectDir), build.seen(marker), ...(sandboxed ? [] : ['--moves'])],
      ];
      const { holds_code, ...kept } = Kept.parse(JSON.parse(await build.ask('noting what was built', keep)));
      return { ...kept, subfolder: 'env', activation, only_for: holds_code ? wish.project : null };
    },
  };
}

/** Null if there is nothing to install. */
export async function recipeFor(wish: Wish, projectDir: string): Promise<Recipe | null> {
  const manifests = new Manifests(projectDir);
  const file = wish.requirementsFile;
  if (!file) return pipRecipe(wish.requirements ?? '', wish, manifests);
  const { path } = splitExtras(file);
  await manifests.add(path);
  if (manifests.texts.get(path) === null)
    throw new JobFailure('setup_failed', `requirements_file: the project has no text file ${path}`);
  return environmentKindOf(path) === 'pip'
    ? pipRecipe(includeLine(path), wish, manifests)
    : projectRecipe(file, wish, manifests);
}
