import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { randomToken } from '../../../shared/contracts/ids.js';
import type { Installers } from '../../environments/installers.js';
import { Cgroup } from '../../hardware/cgroup.js';
import { compilerPaths } from '../../process/compiler-paths.js';
import type { Interpreter } from '../../process/interpreter.js';
import { OomKills } from '../../process/oom-kills.js';
import { findProgram, runProgram } from '../../process/programs.js';
import { type Share, sandboxPrefix, viewArguments } from '../../process/sandbox.js';
import type { ScriptProcess } from '../../process/script-process.js';
import { type Command, Supervisor } from '../../process/supervisor.js';
import {
  credentialPaths,
  pathsNamedIn,
  type Variables,
  type WorkerVariables,
} from '../../process/worker-variables.js';
import { attemptShares, pathInside } from './attempt-folder.js';
import { PYTHON_PROGRAMS } from './python-programs.js';
import { shims } from './shims.js';
import { SpareSupervisors } from './spare-supervisors.js';

export interface LauncherOptions {
  python: Interpreter;
  installers: Installers;
  /** The bubblewrap program, or null for no sandbox. */
  bwrap: string | null;
  variables: WorkerVariables;
  env: NodeJS.ProcessEnv;
  runDir: string;
  /** The HF_HOME of jobs that have no owner. */
  huggingFaceDir: string;
  mounts: string[];
  hiddenPaths: string[];
}

// Imported, since Python compiles a program that it is given by its path at every start.
const RUN_SUPERVISOR = 'import sys; sys.path.append(sys.argv[1]); import supervisor; supervisor.run()';
// Spares started this close together share one look at the host's folders. A spare may wait far longer for its job anyway.
const SPARE_VIEW_MS = 1000;

export function huggingFaceShare(folder: string): Share {
  return { host: folder, inside: '/baton/huggingface', writable: true };
}

/** Starts jobs' processes with one interpreter, in the sandbox or without. */
export class Launcher {
  readonly python: Interpreter;
  readonly installers: Installers;
  readonly sandboxed: boolean;
  /** Baton's own Python programs; and in `bin`, the worker's interpreter and uv by their usual names. */
  readonly toolsDir: string;
  private readonly oomKills = new OomKills(new Cgroup().oomKillCounter());
  private readonly supervisors = new Set<Supervisor>();
  private readonly spares: SpareSupervisors;
  private spareView: { at: number; args: Promise<string[]> } | undefined;
  private retired = false;
  private closed = false;

  constructor(private readonly options: LauncherOptions) {
    this.python = options.python;
    this.installers = options.installers;
    this.sandboxed = options.bwrap !== null;
    this.toolsDir = join(options.runDir, `tools-${randomToken().slice(6)}`);
    this.spares = new SpareSupervisors(options.runDir, (supervisor) => this.dismiss(supervisor));
  }

  /** Returns why no process can be started, or null. */
  async check(): Promise<string | null> {
    await this.installTools();
    await this.spares.discardAll();
    this.spareView = undefined;
    const [spare] = await Promise.all([this.spareFor(this.options.huggingFaceDir), this.compileTools()]);
    return spare?.ready ?? null;
  }

  /** Where a process started for the attempt in `folder` finds a path of the host. */
  pathSeen(folder: string, extra: Share[], host: string): string {
    return this.sandboxed ? pathInside(this.shares(folder, extra), host) : host;
  }

  /** Makes an attempt's folder. Returns a supervisor that already waits in it, if there is one. */
  async openFolder(folder: string, huggingFaceDir: string): Promise<Supervisor | null> {
    await mkdir(huggingFaceDir, { recursive: true });
    return this.spares.openFolder(this.sandboxKind(huggingFaceDir), folder);
  }

  /** For the next job of the user who has this HF_HOME. */
  prepareSpare(huggingFaceDir: string): void {
    this.spareFor(huggingFaceDir).catch(() => {});
  }

  async startSupervisor(
    folder: string,
    extra: Share[],
    purpose: keyof WorkerVariables = 'forScripts',
    view = () => this.view(this.options.variables[purpose]),
  ): Promise<Supervisor> {
    const { bwrap } = this.options;
    const prefix = bwrap ? sandboxPrefix(bwrap, await view(), this.shares(folder, extra)) : [];
    if (this.closed) throw new Error('the worker is shutting down');
    const tools = this.pathSeen(folder, extra, this.toolsDir);
    const supervisor = new Supervisor(
      [...prefix, this.python.executable, '-I', '-S', '-c', RUN_SUPERVISOR, tools],
      this.interpreterVariables(purpose),
    );
    this.supervisors.add(supervisor);
    return supervisor;
  }

  /** The least that Python needs to start. */
  interpreterVariables(purpose: keyof WorkerVariables = 'forScripts'): Variables {
    const { LD_LIBRARY_PATH } = this.options.variables[purpose];
    return LD_LIBRARY_PATH ? { LD_LIBRARY_PATH } : {};
  }

  run(supervisor: Supervisor, command: Command): Promise<ScriptProcess> {
    return supervisor.run(command, this.oomKills);
  }

  async dismiss(supervisor: Supervisor): Promise<void> {
    await supervisor.dismiss();
    this.supervisors.delete(supervisor);
  }

  /** Starts no more spares. Jobs that already use this launcher go on. */
  async retire(): Promise<void> {
    this.retired = true;
    await this.spares.discardAll();
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.spares.discardAll();
    await Promise.all([...this.supervisors].map((supervisor) => this.dismiss(supervisor)));
  }

  private sandboxKind(huggingFaceDir: string): string {
    return this.sandboxed ? huggingFaceDir : 'none';
  }

  private async spareFor(huggingFaceDir: string): Promise<Supervisor | undefined> {
    if (this.closed || this.retired) return undefined;
    return this.spares.prepare(this.sandboxKind(huggingFaceDir), (folder) =>
      this.startSupervisor(folder, [huggingFaceShare(huggingFaceDir)], 'forScripts', () => this.recentView()),
    );
  }

  private recentView(): Promise<string[]> {
    const at = performance.now();
    if (!this.spareView || at - this.spareView.at > SPARE_VIEW_MS)
      this.spareView = { at, args: this.view(this.options.variables.forScripts) };
    return this.spareView.args;
  }

  /** Again on every check, in case somebody has emptied the work folder. */
  private async installTools(): Promise<void> {
    await mkdir(this.options.huggingFaceDir, { recursive: true });
    const files = { ...PYTHON_PROGRAMS, ...shims(this.python.executable, this.installers) };
    for (const [name, content] of Object.entries(files)) {
      const path = join(this.toolsDir, name);
      if ((await readFile(path, 'utf8').catch(() => '')) === content) continue;
      await mkdir(dirname(path), { recursive: true });
      await writeFile(path, content, { mode: 0o755 });
    }
  }

  /** A sandbox cannot write their bytecode, so every supervisor and every interpreter of a job would compile them. */
  private async compileTools(): Promise<void> {
    if (!this.sandboxed) return;
    const source = 'import sys; sys.path[:0] = sys.argv[1:]; import supervisor, sitecustomize';
    const folders = [this.toolsDir, join(this.toolsDir, 'frameworks')];
    const argv = [this.python.executable, '-I', '-S', '-c', source, ...folders];
    await runProgram(argv, { env: this.interpreterVariables(), timeoutMs: 60_000 }).catch(() => {});
  }

  private shares(folder: string, extra: Share[]): Share[] {
    return [...attemptShares(folder), { host: this.toolsDir, inside: '/baton/tools' }, ...extra];
  }

  private async view(variables: Variables): Promise<string[]> {
    const { env, mounts, hiddenPaths } = this.options;
    const { uv, pythons } = this.installers;
    const home = env.HOME || homedir();
    const pySpy = await findProgram('py-spy', env);
    return viewArguments({
      visible: [
        ...this.python.folders,
        ...(uv ? [uv, ...pythons] : []),
        ...(pySpy ? [pySpy] : []),
        ...pathsNamedIn(variables),
        ...(await compilerPaths(variables, home)),
        ...mounts,
      ],
      hidden: [
        ...hiddenPaths,
        ...credentialPaths(env),
        ...(mounts.includes(home) || home === '/' ? [] : [home]),
      ],
    });
  }
}
