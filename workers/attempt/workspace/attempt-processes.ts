import { constants } from 'node:os';
import { join } from 'node:path';
import type { ErrorCode } from '../../../shared/contracts/states.js';
import { unlessAborted, withinTime } from '../../../shared/runtime/waiting.js';
import type { Step } from '../../environments/build-processes.js';
import { JobFailure } from '../../failures.js';
import type { GpuAccess } from '../../hardware/gpu-access.js';
import { describeExit, StderrTail } from '../../process/exit-report.js';
import type { Share } from '../../process/sandbox.js';
import type { OutputListener, ScriptProcess } from '../../process/script-process.js';
import { CannotRun, type Command, type Supervisor } from '../../process/supervisor.js';
import type { Variables } from '../../process/worker-variables.js';
import { huggingFaceShare, type Launcher } from './launcher.js';

const REMEDIES: Record<number, string> = {
  [constants.errno.ENOENT]:
    'It is not on PATH or in the project, or its #! line names no program (is it saved with CRLF?).',
  [constants.errno.EACCES]: 'Make it executable, or put its interpreter first, as in ["python", "train.py"].',
  [constants.errno.ENOEXEC]: 'Give it a #! line, or put its interpreter first, as in ["python", "train.py"].',
  [constants.errno.E2BIG]: 'Its arguments and variables are too large; send large data as a file.',
};

// Starting the next job's supervisor at once would take the CPU from this job's start.
const SPARE_AFTER_MS = 100;

export interface Started {
  script: ScriptProcess;
  supervisor: Supervisor;
}

/** Runs one attempt's builds, setup command and script, each under a supervisor of its own. */
export class AttemptProcesses {
  private readonly shares: Share[];
  private gpuVariables: Variables = {};
  private readonly supervisors: Supervisor[] = [];
  private waiting: Supervisor | null = null;

  constructor(
    readonly launcher: Launcher,
    readonly folder: string,
    private readonly huggingFaceDir: string,
    private readonly job: { signal: AbortSignal; onOutput: OutputListener },
  ) {
    this.shares = [huggingFaceShare(huggingFaceDir)];
  }

  async open({ devices, variables }: GpuAccess): Promise<void> {
    this.waiting = await this.launcher.openFolder(this.folder, this.huggingFaceDir);
    if (this.waiting) this.supervisors.push(this.waiting);
    for (const device of devices) this.share(device);
    this.gpuVariables = variables;
  }

  /** Shows a folder to every later process. */
  share(share: Share): void {
    this.shares.push(share);
    if (this.launcher.sandboxed) this.waiting = null;
  }

  /** A path of the host, as the attempt's processes see it. */
  seen(host: string, extra: Share[] = []): string {
    return this.launcher.pathSeen(this.folder, [...this.shares, ...extra], host);
  }

  /** Runs a part of the set-up to its end. Throws unless it succeeds. */
  async runStep(what: string, step: Step): Promise<void> {
    const { signal, onOutput } = this.job;
    const stderr = new StderrTail();
    const { script: running } = await this.start('setup_failed', step, (source, chunk) => {
      if (source === 'stderr') stderr.add(chunk);
      if (!step.onStdout) onOutput(source, chunk);
      else if (source === 'stdout') step.onStdout(String(chunk));
    });
    if (signal.aborted) running.kill();
    signal.addEventListener('abort', running.kill);
    const exit = await running.exited;
    signal.removeEventListener('abort', running.kill);
    signal.throwIfAborted();
    if (exit.code === 0) return;
    const code = exit.outOfMemory ? 'out_of_memory' : 'setup_failed';
    throw new JobFailure(code, describeExit(what, exit, stderr.text()), exit.code);
  }

  async start(code: ErrorCode, step: Step, onOutput = this.job.onOutput): Promise<Started> {
    const { argv } = step;
    const supervisor = await this.supervisorFor(step);
    this.job.signal.throwIfAborted();
    try {
      const script = await this.launcher.run(supervisor, { ...this.commandFor(step), onOutput });
      void withinTime(script.exited, SPARE_AFTER_MS, 'it still runs')
        .catch(() => {})
        .then(() => this.launcher.prepareSpare(this.huggingFaceDir));
      return { script, supervisor };
    } catch (error) {
      if (!(error instanceof CannotRun)) throw error;
      const message = `cannot run ${JSON.stringify(argv[0])}: ${error.message}. ${REMEDIES[error.errno] ?? ''}`;
      throw new JobFailure(code, message.trim(), error.errno === constants.errno.ENOENT ? 127 : 126);
    }
  }

  /** A step as the attempt's supervisors take it. */
  commandFor({ argv, cwd = join(this.folder, 'job'), variables }: Step): Omit<Command, 'onOutput'> {
    const PWD = this.seen(cwd);
    return {
      argv,
      cwd: PWD,
      variables: { ...variables, ...this.sandboxVariables(), ...this.gpuVariables, PWD },
    };
  }

  /** Runs a program of Baton's own beside the script, in silence. Returns whether it succeeded. */
  async runBeside(argv: string[]): Promise<boolean> {
    const { launcher } = this;
    const supervisor = await launcher.startSupervisor(this.folder, []);
    try {
      const command = { argv, cwd: '/', variables: launcher.interpreterVariables(), onOutput: () => {} };
      const running = await launcher.run(supervisor, command);
      return (await unlessAborted(running.exited, this.job.signal)).code === 0;
    } finally {
      await launcher.dismiss(supervisor);
    }
  }

  /** Kills whatever still runs. */
  async close(): Promise<void> {
    await Promise.all(this.supervisors.map((supervisor) => this.launcher.dismiss(supervisor)));
    this.launcher.prepareSpare(this.huggingFaceDir);
  }

  /** After `close`. */
  get mayHaveSurvivors(): boolean {
    return this.supervisors.some((supervisor) => supervisor.mayHaveLeftProcesses);
  }

  private async supervisorFor({ shares }: Step): Promise<Supervisor> {
    const { waiting, launcher } = this;
    if (waiting?.alive && !shares) {
      this.waiting = null;
      return waiting;
    }
    const all = [...this.shares, ...(shares ?? [])];
    const supervisor = await launcher.startSupervisor(
      this.folder,
      all,
      shares ? 'forInstallers' : 'forScripts',
    );
    this.supervisors.push(supervisor);
    return supervisor;
  }

  /** What the sandbox puts in place of the worker's variables. */
  sandboxVariables(): Variables {
    const { sandboxed, python } = this.launcher;
    if (!sandboxed) return {};
    const userBase: Variables = python.userBase ? { PYTHONUSERBASE: python.userBase } : {};
    return { HOME: this.seen(join(this.folder, 'run/home')), TMPDIR: '/tmp', ...userBase };
  }
}
