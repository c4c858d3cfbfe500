import { spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { lockFile } from '../../shared/runtime/file-lock.js';
import { cacheFolder } from '../../shared/runtime/user-folders.js';
import { NO_BACKENDS, withNewToken } from './access.js';
import type { Cluster, WorkerProcess } from './cluster.js';
import { TestProcess } from './test-process.js';

export interface Release {
  name: string;
  /** The full hash. */
  commit: string;
}

export const FORMAT_1: Release = { name: 'format 1', commit: 'dfe87fc5785a98dba9d96bad00dbaf6466340c3a' };

/** Every release, oldest first. None is ever taken off this list. */
const RELEASES = [FORMAT_1];

/** A compiled Baton with its dependencies. */
export interface Build {
  name: string;
  /** Holds its package.json. */
  folder: string;
  /** Its `baton` command, for the option `main` of `baton()` and of a cluster's methods. */
  main: string;
  /** What `import ... from 'baton-grid'` loads, and its declarations. */
  entry: string;
  types: string;
}

const REPOSITORY = fileURLToPath(new URL('../..', import.meta.url));
const LOCK_WAIT_MS = 15 * 60_000;

function buildIn(folder: string, name: string): Build {
  const { bin, exports } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const [main, entry, types] = [bin.baton, exports['.'].default, exports['.'].types].map((path) =>
    join(folder, path),
  );
  return { name, folder, main, entry, types };
}

export const TODAY = buildIn(REPOSITORY, 'today');

async function run(command: string[], cwd: string): Promise<void> {
  const env = { ...process.env, npm_config_prefer_offline: 'true' };
  const child = new TestProcess(command[0], command, { cwd, env });
  if ((await child.exited).code !== 0) throw new Error(`"${command.join(' ')}" failed:\n${child.output}`);
}

/** The caller holds the release's lock. `folder` appears only once the build is whole. */
async function compile({ name, commit }: Release, folder: string): Promise<void> {
  if (spawnSync('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: REPOSITORY }).status !== 0) {
    throw new Error(`This clone lacks commit ${commit}, the release "${name}". Run: git fetch --unshallow`);
  }
  const unfinished = `${folder}.unfinished`;
  rmSync(unfinished, { recursive: true, force: true, maxRetries: 5 });
  mkdirSync(unfinished);
  // A new name each time, since the processes of an interrupted build may still be writing.
  const sources = mkdtempSync(`${unfinished}/`);
  await run(['git', 'archive', '--output', `${sources}.tar`, commit], REPOSITORY);
  await run(['tar', '-xf', `${sources}.tar`], sources);
  // This installs from the release's lock file. A link to today's node_modules would change under the cache.
  await run(['npm', 'run', 'build'], sources);
  renameSync(sources, folder);
  rmSync(unfinished, { recursive: true });
}

/**
 * Builds a release from git into Baton's cache folder, unless it is there. Any number of processes may call
 * this at once. The first build installs packages, so await it at the top of a file, where no time limit runs.
 */
export async function buildRelease(release: Release): Promise<Build> {
  const releases = join(cacheFolder(), 'releases');
  const folder = join(releases, release.commit);
  if (!existsSync(folder)) {
    mkdirSync(releases, { recursive: true });
    const lock = await lockFile(`${folder}.lock`, LOCK_WAIT_MS);
    if (!lock) throw new Error(`Another process is still building ${folder}.`);
    try {
      if (!existsSync(folder)) await compile(release, folder);
    } finally {
      lock.release();
    }
  }
  return buildIn(folder, release.name);
}

/** For `describe.each(await buildReleases())`. */
export function buildReleases(): Promise<Build[]> {
  return Promise.all(RELEASES.map(buildRelease));
}

type WorkerOptions = NonNullable<Parameters<Cluster['startWorker']>[0]> & {
  /** Joins through the API with a new token, instead of the two URLs. The cluster needs a BATON_ADMIN_TOKEN. */
  joined?: boolean;
};

/** Like `cluster.startWorker`, with a release's code. */
export async function startReleasedWorker(
  cluster: Cluster,
  { main }: Build,
  { joined, ...options }: WorkerOptions = {},
): Promise<WorkerProcess> {
  if (!joined) return cluster.startWorker({ ...options, main });
  const { token } = await withNewToken(cluster, `node-${randomUUID()}`, 'worker');
  return cluster.startWorker({
    ...options,
    main,
    args: ['--join', cluster.url, ...(options.args ?? [])],
    env: { ...NO_BACKENDS, BATON_TOKEN: token, ...options.env },
  });
}
