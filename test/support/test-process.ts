import { type ChildProcess, execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { spawnTied } from '../../infra/local/processes/child-processes.js';
import { until } from './until.js';

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

export interface ProcessOptions {
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  input?: string | Uint8Array;
}

/** Every process that this test file has started, so that a failed test can show their output. */
export const startedProcesses: TestProcess[] = [];

/** A child process with its output captured. It never outlives the test process. */
export class TestProcess {
  stdout = '';
  stderr = '';
  /** Both streams, as they came. */
  output = '';
  running = true;
  /** Resolves when it has ended and its output has been read. */
  readonly exited: Promise<Exit>;
  private readonly child: ChildProcess;

  constructor(
    readonly name: string,
    [program = '', ...args]: string[],
    { input, ...options }: ProcessOptions = {},
  ) {
    this.child = spawnTied(program, args, { ...options, stdio: 'pipe' });
    startedProcesses.push(this);
    this.child.stdin?.on('error', () => {}).end(input);
    for (const stream of ['stdout', 'stderr'] as const) {
      this.child[stream]?.setEncoding('utf8').on('data', (text) => {
        this[stream] += text;
        this.output += text;
      });
    }
    this.exited = new Promise<Exit>((resolve) => {
      this.child.on('error', (error) => {
        this.output += error.message;
      });
      this.child.once('close', (code, signal) => resolve({ code, signal }));
      // A descendant may keep the pipes open. After a busy spell, timers run before the pipes are read.
      this.child.once('exit', (code, signal) =>
        setTimeout(() => setImmediate(resolve, { code, signal }), 2000).unref(),
      );
    }).finally(() => {
      this.running = false;
    });
  }

  get pid(): number {
    return this.child.pid as number;
  }

  signal(signal: NodeJS.Signals): void {
    this.child.kill(signal);
  }

  /** SIGKILL, to this process alone. */
  kill(): Promise<Exit> {
    this.signal('SIGKILL');
    return this.exited;
  }

  terminate(): Promise<Exit> {
    this.signal('SIGTERM');
    return this.exited;
  }

  /** SIGSTOP, to this process alone: its children run on. */
  freeze(): void {
    this.signal('SIGSTOP');
  }

  thaw(): void {
    this.signal('SIGCONT');
  }

  /** Like `until`, but fails at once, with the output, if the process ends first. */
  async until<T>(condition: () => T | Promise<T>, what: string, timeoutMs?: number): Promise<NonNullable<T>> {
    const describe = () => `${what}. ${this.name} printed:\n${this.output.slice(-4000)}`;
    const attempt = async () => condition();
    const { value } = await until(
      async () => {
        const ended = !this.running;
        const value = await (ended ? attempt().catch(() => undefined) : attempt());
        return (value || ended) && { value };
      },
      describe,
      timeoutMs,
    );
    if (!value) throw new Error(`${this.name} ended before ${describe()}`);
    return value;
  }

  untilOutput(pattern: RegExp): Promise<RegExpExecArray> {
    return this.until(() => pattern.exec(this.output), `output like ${pattern}`);
  }
}

/** From this process's child down to `pid`. Throws for any other process, so a wrong id is never signalled. */
export function lineageOf(pid = 0): number[] {
  if (pid === process.pid) return [];
  if (!(pid > 1)) throw new Error('not a descendant of this test');
  return [...lineageOf(Number(execFileSync('ps', ['-o', 'ppid=', '-p', String(pid)]))), pid];
}

/** False also for a zombie, which a container's init may be slow to reap. */
export function isAlive(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return process.platform !== 'linux' || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
