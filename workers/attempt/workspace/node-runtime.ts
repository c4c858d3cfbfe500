import { mkdir, realpath } from 'node:fs/promises';
import { resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Settings } from '../../../shared/config/settings.js';
import { abilitiesOfWorker } from '../../../shared/contracts/abilities.js';
import type { Hardware } from '../../../shared/contracts/worker.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import type { Logger } from '../../../shared/runtime/logger.js';
import { GIB } from '../../../shared/runtime/units.js';
import { Cache } from '../../disk/cache.js';
import type { ReusableOutputs } from '../../disk/reusable-outputs.js';
import { WorkFolder } from '../../disk/work-folder.js';
import { findInstallers } from '../../environments/installers.js';
import { withDriverFolders } from '../../hardware/driver-folders.js';
import { HardwareMonitor, roundedGib } from '../../hardware/monitor.js';
import { inspectInterpreter } from '../../process/interpreter.js';
import { askProgram } from '../../process/programs.js';
import { readWorkerVariables, type WorkerVariables } from '../../process/worker-variables.js';
import { chooseSandbox } from './choose-sandbox.js';
import { Launcher } from './launcher.js';
import { Workspace, type WorkspaceJob } from './workspace.js';

export type { Resume, Workspace, WorkspaceJob } from './workspace.js';

const LONGEST_PROGRAM_MS = 600_000;

export interface NodeOptions {
  settings: Settings;
  log: Logger;
  workDir: string;
  /** The GPUs of `--gpus`. */
  gpus: number[] | undefined;
  /** Offer them whatever else runs there. */
  shareGpus?: boolean;
  /** Absolute paths. */
  mounts: string[];
  /** Never visible in the sandbox, such as the store's folder. */
  hiddenPaths: string[];
  /** The worker's environment variables. The process's own by default. */
  env?: NodeJS.ProcessEnv;
  /** The folder in which GPUs' devices and drivers are looked for. `/` by default. */
  systemRoot?: string;
}

/** Everything on this machine that lies between a claimed job and its running script. */
export class NodeRuntime {
  readonly sandbox: 'bwrap' | 'none';
  /** Empty at start, and the caller's to use. */
  readonly scratchDir: string;
  private readonly work: WorkFolder;
  private readonly cache: Cache;
  private readonly monitor: HardwareMonitor;
  private readonly hiddenPaths: string[];
  /** The last one is for the interpreter as it is now. */
  private readonly launchers: Launcher[] = [];
  private checking: Promise<string | null> | undefined;

  constructor(
    private readonly options: Required<NodeOptions>,
    private readonly bwrap: string | null,
    private readonly variables: WorkerVariables,
  ) {
    const { workDir, settings, hiddenPaths } = options;
    this.sandbox = bwrap ? 'bwrap' : 'none';
    this.work = new WorkFolder(workDir);
    this.scratchDir = this.work.scratchDir;
    this.cache = new Cache(this.work, settings.cacheBytes);
    this.monitor = new HardwareMonitor(options);
    this.hiddenPaths = [...hiddenPaths, workDir, ...(settings.tlsKeyFile ? [settings.tlsKeyFile] : [])];
  }

  async start(): Promise<void> {
    await this.work.sweepEarlierRuns();
    await this.cache.load();
    await this.check();
    await this.monitor.start();
  }

  /** Instant: it is refreshed in the background. The outputs that jobs left give way, so they count as free disk. */
  hardware(): Hardware {
    const hardware = this.monitor.current();
    const { bytes } = this.outputs;
    if (bytes < GIB / 10) return hardware;
    return { ...hardware, disk_free_gb: roundedGib(hardware.disk_free_gb * GIB + bytes) };
  }

  get outputs(): ReusableOutputs {
    return this.cache.outputs;
  }

  /** What dispatch is told of the cache. */
  cacheKeys(): string | undefined {
    return this.cache.keys().join(' ') || undefined;
  }

  abilities(): string[] {
    const installers = this.launchers.at(-1)?.installers;
    return abilitiesOfWorker({ uv: Boolean(installers?.uv), conda: Boolean(installers?.conda) });
  }

  /** Why this worker cannot run jobs, or null. */
  check(): Promise<string | null> {
    this.checking ??= this.findProblem()
      .catch((error) => `cannot prepare the work folder: ${messageOf(error)}`)
      .finally(() => {
        this.checking = undefined;
      });
    return this.checking;
  }

  createWorkspace(job: WorkspaceJob): Workspace {
    const { settings, mounts, env } = this.options;
    const { cache, variables, hiddenPaths } = this;
    const host = {
      ...{ settings, mounts, env, cache, variables, hiddenPaths },
      sandboxed: this.bwrap !== null,
      attemptsDir: this.work.attemptsDir,
      keptDir: this.work.keptDir,
      launcher: () => this.launchers.at(-1) ?? null,
      check: () => this.check(),
      runPython: (source: string, args: string[], signal: AbortSignal) =>
        askProgram([settings.python, '-I', '-S', '-c', source, ...args], {
          env,
          signal,
          timeoutMs: LONGEST_PROGRAM_MS,
        }),
      lendGpus: (gpus: number[]) => this.monitor.gpus.lend(gpus),
    };
    return new Workspace(host, job);
  }

  async close(): Promise<void> {
    this.monitor.close();
    await this.checking;
    await Promise.all([this.cache.close(), ...this.launchers.map((launcher) => launcher.close())]);
    await this.work.close();
  }

  private async findProblem(): Promise<string | null> {
    const { settings, env, mounts } = this.options;
    // The cache gives way first: a disk that is full of it is no fault.
    await this.cache.makeRoom(0).catch(() => {});
    const diskProblem = await this.work.check();
    if (diskProblem) return diskProblem;
    const python = await inspectInterpreter(settings.python, env).catch(messageOf);
    if (typeof python === 'string') {
      return `no usable Python: ${settings.python}: ${python}. Install Python 3, or set BATON_PYTHON.`;
    }
    const installers = await findInstallers(python.executable, env);
    const current = this.launchers.at(-1);
    const launcher =
      current && isDeepStrictEqual([current.python, current.installers], [python, installers])
        ? current
        : new Launcher({
            ...{
              python,
              installers,
              env,
              mounts,
              bwrap: this.bwrap,
              variables: this.variables,
              hiddenPaths: this.hiddenPaths,
            },
            runDir: this.work.runDir,
            huggingFaceDir: this.cache.huggingFace().path,
          });
    if (launcher !== current) {
      this.launchers.push(launcher);
      await current?.retire();
    }
    const problem = await launcher.check();
    return problem && `cannot start Python${this.bwrap ? ' in the sandbox' : ''}: ${problem}`;
  }
}

/** A broken worker still starts; `check` then says what is wrong with it. */
export async function openNodeRuntime(options: NodeOptions): Promise<NodeRuntime> {
  const { settings, log, shareGpus = false, systemRoot = '/' } = options;
  const env = withDriverFolders(options.env ?? process.env, systemRoot);
  const given = resolve(options.workDir);
  // The real path, so that a script's OUTPUT_DIR agrees with what getcwd() tells it.
  const workDir = await mkdir(given, { recursive: true, mode: 0o700 })
    .then(() => realpath(given))
    .catch(() => given);
  const bwrap = await chooseSandbox(settings.sandbox, env, log);
  const runtime = new NodeRuntime(
    { ...options, workDir, env, shareGpus, systemRoot },
    bwrap,
    await readWorkerVariables(env),
  );
  try {
    await runtime.start();
  } catch (error) {
    await runtime.close();
    throw error;
  }
  return runtime;
}
