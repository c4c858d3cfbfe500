import { mkdir, realpath, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { cleanTypedText } from '../../shared/runtime/typed-text.js';
import { formatDuration } from '../../shared/runtime/units.js';
import type { Cache, CachePin } from '../disk/cache.js';
import { namesReferencedIn } from '../process/command-line.js';
import { findProgram } from '../process/programs.js';
import type { Share } from '../process/sandbox.js';
import type { Variables } from '../process/worker-variables.js';
import type { BuildProcesses } from './build-processes.js';

export interface EnvironmentContext {
  cache: Cache;
  processes: BuildProcesses;
  /** The worker's environment, to find uv in. */
  env: NodeJS.ProcessEnv;
  installerVariables: Variables;
  /** The job's `env` and `secrets`. A build gets those that its requirements name. */
  jobVariables: Variables;
  signal: AbortSignal;
  log: (line: string) => void;
  keep: (pin: CachePin) => void;
}

const CACHED_INSIDE = '/baton/environment';
const INHERIT = /^\s*#\s*baton:\s*use-worker-packages\s*$/m;

/** Another file, an editable install or a relative path: the text alone does not say what gets installed. */
function namesProjectFiles(line: string): boolean {
  if (/^(-[rce]|--(requirement|constraint|editable)\b)/.test(line)) return true;
  const [, option = '', subject = ''] =
    /^(-f\s*|--find-links[\s=]+|[\w.[\],-]+\s*@\s*)?(\S*)/.exec(line) ?? [];
  if (/^([/$-]|[\w+]+:\/\/)/.test(subject)) return false;
  return option !== '' || /^\.|\/|\.(whl|zip|tar\.gz)$/.test(subject);
}

function withoutComments(requirements: string): string {
  return requirements
    .split('\n')
    .map((line) => line.split(/(?:^|\s)#/)[0]?.trim())
    .filter(Boolean)
    .join('\n');
}

/** Gives one attempt its Python. */
export class Environment {
  /** Virtual environments as the script sees them, the one that it runs in first. */
  readonly folders: string[] = [];

  constructor(private readonly context: EnvironmentContext) {}

  /** The interpreter as the script sees it. */
  get python(): string {
    const [folder] = this.folders;
    return folder ? join(folder, 'bin/python') : this.context.processes.launcher.python.executable;
  }

  /** `writable`: the job may install more, which must not reach other jobs. */
  async prepare(text: string | null, writable: boolean): Promise<void> {
    const { processes } = this.context;
    const typed = cleanTypedText(text ?? '');
    const [requirements, inherit] = [withoutComments(typed), INHERIT.test(typed)];
    const own = join(processes.folder, 'run/python');
    if (requirements.split('\n').some(namesProjectFiles)) {
      this.context.log('The requirements name files of the project, so their environment is not shared.');
      await this.build(requirements, inherit, own, []);
    } else {
      if (requirements) await this.useCached(requirements, inherit);
      if (!writable) return;
      await this.makeEmpty(processes.seen(own), true, []);
    }
    this.folders.unshift(processes.seen(own));
  }

  private async useCached(requirements: string, inherit: boolean): Promise<void> {
    const { cache, processes, signal, log, keep } = this.context;
    const { python, sandboxed } = processes.launcher;
    // An environment works only at the path where it was built.
    const place = sandboxed ? CACHED_INSIDE : cache.packages.path;
    const identity = [
      requirements,
      inherit,
      this.variablesNamedIn(requirements),
      python.executable,
      python.version,
    ];
    const pin = await cache.acquire(
      {
        identity: ['environment', place, ...identity],
        onWait: () => log('Waiting for another job that is installing the same requirements'),
        build: async (host) => {
          await this.build(requirements, inherit, host, [{ host, inside: CACHED_INSIDE, writable: true }]);
          return {};
        },
      },
      signal,
    );
    keep(pin);
    if (pin.reused) log("Using this worker's environment for these requirements");
    processes.share({ host: pin.folder, inside: CACHED_INSIDE });
    this.folders.unshift(processes.seen(pin.folder));
  }

  private async build(requirements: string, inherit: boolean, folder: string, extra: Share[]): Promise<void> {
    const { cache, processes, env, installerVariables, log } = this.context;
    const startedAt = performance.now();
    // uv does not see inherited packages, and would install them again.
    const uv = inherit ? null : await findProgram('uv', env).then((path) => path && realpath(path));
    log(`Installing the requirements with ${uv ? 'uv' : 'pip'}`);
    const downloads = cache.packages.path;
    // Relative paths in the file start from its own folder, so a project's must lie in the project.
    const file = join(processes.folder, extra.length ? 'run' : 'job', '.baton-requirements.txt');
    const shares = [...extra, { host: downloads, inside: '/baton/packages', writable: true }];
    if (uv) shares.push({ host: uv, inside: '/baton/uv' });
    const seen = (path: string): string => processes.seen(path, shares);
    const python = join(seen(folder), 'bin/python');
    const noIndex = /^(1|true|yes|on)$/i.test(installerVariables.PIP_NO_INDEX ?? '') ? ['--no-index'] : [];
    const install = uv
      ? [seen(uv), 'pip', 'install', '--python', python, '--compile-bytecode', ...noIndex]
      : [
          python,
          '-m',
          'pip',
          'install',
          '--no-input',
          '--disable-pip-version-check',
          '--progress-bar',
          'off',
        ];
    const variables = {
      ...installerVariables,
      ...this.variablesNamedIn(requirements),
      PIP_CACHE_DIR: seen(join(downloads, 'pip')),
      UV_CACHE_DIR: seen(join(downloads, 'uv')),
      // A hard link would let a change to one environment reach the others.
      UV_LINK_MODE: 'copy',
    };
    const release = cache.packages.use();
    try {
      await mkdir(downloads, { recursive: true });
      await rm(file, { force: true });
      await writeFile(file, `${requirements}\n`);
      await this.makeEmpty(seen(folder), inherit, shares);
      const argv = [...install, '-r', seen(file)];
      await processes.runStep('installing the requirements', { argv, variables, shares, cwd: dirname(file) });
    } finally {
      release();
      await rm(file, { force: true });
    }
    log(`Installed the requirements in ${formatDuration(performance.now() - startedAt)}`);
  }

  private async makeEmpty(folder: string, inherit: boolean, shares: Share[]): Promise<void> {
    const { processes, installerVariables: variables } = this.context;
    const program = processes.seen(join(processes.launcher.toolsDir, 'make_environment.py'));
    const argv = [this.python, program, folder, ...(inherit ? ['--inherit'] : [])];
    await processes.runStep('making the Python environment', { argv, variables, shares });
  }

  private variablesNamedIn(requirements: string): Variables {
    const names = namesReferencedIn(requirements);
    return Object.fromEntries(
      Object.entries(this.context.jobVariables).filter(([name]) => names.includes(name)),
    );
  }
}
