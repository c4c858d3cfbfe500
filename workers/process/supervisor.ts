import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { constants } from 'node:os';
import type { TerminalSize } from '../../shared/contracts/channel.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { MIB } from '../../shared/runtime/units.js';
import { WorkerFault } from '../failures.js';
import { StderrTail } from './exit-report.js';
import type { JobCommand } from './job-access.js';
import type { OomKills } from './oom-kills.js';
import type { OpenFile, OutputListener, ScriptExit, ScriptPhase, ScriptProcess } from './script-process.js';
import { SideCommands } from './side-commands.js';

export interface Command {
  argv: string[];
  cwd: string;
  variables: Record<string, string>;
  onOutput: OutputListener;
}

/** The system refused to execute the program. */
export class CannotRun extends Error {
  override name = 'CannotRun';

  constructor(
    readonly errno: number,
    message: string,
  ) {
    super(message);
  }
}

const ORDER = {
  run: 'R',
  terminate: 'T',
  kill: 'K',
  askHandler: 'H',
  askOpenFiles: 'F',
  askPhase: 'S',
  pause: 'P',
  resume: 'C',
  sideCommand: 'X',
} as const;
const NEWS = {
  ready: 'r',
  started: 's',
  failed: 'f',
  stdout: 'o',
  stderr: 'e',
  answer: 'a',
  exit: 'x',
  sideCommand: 'c',
} as const;
const HEAD_BYTES = 5;
const FLOOD_BYTES = 32_768;
/** Far more than any real message. A script that took its supervisor over could otherwise fill the worker's memory. */
const LONGEST_MESSAGE_BYTES = 16 * MIB;

const PHASE_OF_ANSWER: Record<string, ScriptPhase> = { running: 'running', stopping: 'terminating' };

type ReportedExit = Omit<ScriptExit, 'outOfMemory'>;

function parseExit(text: string): ReportedExit {
  const [code = 0, number, byBaton, outside, outlived] = text.split(' ').map(Number);
  const name = Object.entries(constants.signals).find(([, value]) => value === number)?.[0];
  return {
    code,
    signal: (name as NodeJS.Signals | undefined) ?? null,
    signalledByBaton: byBaton === 1,
    signalledFromOutside: outside === 1,
    leftProcesses: outlived === 1,
  };
}

function parseOpenFile(line: string): OpenFile {
  const [dev = '', ino = '', append] = line.split(' ');
  return { dev: dev === '-' ? null : BigInt(dev), ino: BigInt(ino), append: append === '1' };
}

/** Not in arguments or the supervisor's own environment, where `ps` would show secrets. */
function encodeCommand({ argv, cwd, variables }: Omit<Command, 'onOutput'>): string {
  const pairs = Object.entries(variables).map(([name, value]) => `${name}=${value}`);
  return [cwd, argv.length, ...argv, ...pairs].join('\0');
}

/** The worker's end of supervisor.py. It starts ahead of the one command that it will run. */
export class Supervisor {
  /** Resolves once it waits for a command, with null, or with the reason why it never will. */
  readonly ready: Promise<string | null>;
  private readonly closed: Promise<void>;
  private readonly child: ChildProcessWithoutNullStreams;
  private readonly complaints = new StderrTail();
  private readonly answers: ((text: string) => void)[] = [];
  private readonly listeners = new Map<string, (body: Buffer) => void>();
  private readonly sideCommands = new SideCommands((message) => this.send(ORDER.sideCommand, message));
  private unread: Buffer = Buffer.alloc(0);
  private gone = false;

  constructor([program = '', ...args]: string[], variables: Record<string, string>) {
    // Detached, so that Ctrl-C at the worker's terminal reaches only the worker.
    this.child = spawn(program, args, { detached: true, env: variables, cwd: '/' });
    this.child.on('error', (error) => this.complaints.add(Buffer.from(messageOf(error))));
    this.child.stdin.on('error', () => {});
    this.child.stdout.on('error', () => {}).on('data', (chunk: Buffer) => this.read(chunk));
    this.child.stderr.on('error', () => {}).on('data', (chunk: Buffer) => this.complaints.add(chunk));
    this.closed = new Promise((resolve) => {
      this.child.on('close', () => {
        this.gone = true;
        for (const answer of this.answers.splice(0)) answer('');
        this.sideCommands.close();
        resolve();
      });
    });
    this.listeners.set(NEWS.answer, (body) => this.answers.shift()?.(body.toString()));
    this.listeners.set(NEWS.sideCommand, (body) => this.sideCommands.hear(body));
    this.ready = Promise.race([
      this.next(NEWS.ready).then(() => null),
      this.closed.then(() => this.whyGone()),
    ]);
  }

  get alive(): boolean {
    return !this.gone;
  }

  /**
   * Valid once it is gone. A supervisor that was killed has not ended its script's processes, and only on Linux can it
   * find them all.
   */
  get mayHaveLeftProcesses(): boolean {
    return this.child.signalCode !== null || process.platform !== 'linux';
  }

  /** On the host. Every process of the script, and of the commands beside it, descends from this one. */
  get pid(): number | undefined {
    return this.child.pid;
  }

  /** Throws CannotRun for a bad program, and WorkerFault if the supervisor itself does not work. */
  async run(command: Command, oomKills: OomKills): Promise<ScriptProcess> {
    const stderr = new StderrTail();
    this.listeners.set(NEWS.stdout, (chunk) => command.onOutput('stdout', chunk));
    this.listeners.set(NEWS.stderr, (chunk) => {
      stderr.add(chunk);
      command.onOutput('stderr', chunk);
    });
    const reported = this.next(NEWS.exit).then(parseExit);
    const oomWatch = oomKills.watch();
    void this.closed.then(oomWatch.stop);
    const leader = await this.launch(command);

    const ending = Promise.race([reported, this.closed.then(() => null)]);
    const exited = ending.then((report): ScriptExit => {
      const exit = report ?? this.endWithoutSupervisor(leader);
      return { ...exit, outOfMemory: !exit.signalledByBaton && oomWatch.explains(exit.code, stderr) };
    });
    return {
      exited,
      handlesTermination: async () => (await this.ask(ORDER.askHandler)) === '1',
      terminate: () => this.send(ORDER.terminate),
      kill: () => this.send(ORDER.kill),
      abandon: () => void this.child.kill('SIGKILL'),
      phase: async () => PHASE_OF_ANSWER[await this.ask(ORDER.askPhase)] ?? 'gone',
      whilePaused: async (work) => {
        await this.ask(ORDER.pause);
        await work().finally(() => this.ask(ORDER.resume));
      },
      filesOpenForWriting: async () =>
        (await this.ask(ORDER.askOpenFiles)).split('\n').filter(Boolean).map(parseOpenFile),
    };
  }

  /** Starts another command while the script runs. It is no part of the script, and ends with it at the latest. */
  runBeside(command: Omit<Command, 'onOutput'>, terminal?: TerminalSize): JobCommand {
    return this.sideCommands.start(encodeCommand(command), terminal);
  }

  /** How many of those still have a process. */
  get commandsBeside(): number {
    return this.sideCommands.count;
  }

  /** Ends it, and everything that it runs. */
  dismiss(): Promise<void> {
    this.child.stdin.end();
    return this.closed;
  }

  /** Resolves with the leader's process id, or 0 in a sandbox. */
  private async launch(command: Command): Promise<number> {
    this.send(ORDER.run, encodeCommand(command));
    return Promise.race([
      this.next(NEWS.started).then(Number),
      this.next(NEWS.failed).then((text) => {
        throw new CannotRun(Number.parseInt(text, 10), text.slice(text.indexOf(' ') + 1));
      }),
      this.closed.then(() => {
        throw new WorkerFault(`cannot start a process: ${this.whyGone()}`);
      }),
    ]);
  }

  /** Somebody killed the supervisor. That ends a sandbox; without one, the process group is all we know. */
  private endWithoutSupervisor(leader: number): ReportedExit {
    try {
      if (leader > 0) process.kill(-leader, 'SIGKILL');
    } catch {
      // Already gone.
    }
    return {
      code: 137,
      signal: 'SIGKILL',
      signalledByBaton: false,
      signalledFromOutside: false,
      leftProcesses: true,
    };
  }

  private whyGone(): string {
    return (
      this.complaints.text() || `it ended with ${this.child.signalCode ?? `code ${this.child.exitCode}`}`
    );
  }

  private next(kind: string): Promise<string> {
    return new Promise((resolve) => this.listeners.set(kind, (body) => resolve(body.toString())));
  }

  private ask(order: string): Promise<string> {
    if (this.gone) return Promise.resolve('');
    this.send(order);
    return new Promise((resolve) => this.answers.push(resolve));
  }

  private send(order: string, content: string | Buffer = ''): void {
    const body = Buffer.from(content);
    const head = Buffer.alloc(HEAD_BYTES, order);
    head.writeUInt32BE(body.length, 1);
    if (this.child.stdin.writable) this.child.stdin.write(Buffer.concat([head, body]));
  }

  private read(chunk: Buffer): void {
    if (chunk.length >= FLOOD_BYTES) {
      // Node would go on to read megabytes before it ran a timer, and so a heartbeat.
      this.child.stdout.pause();
      setImmediate(() => this.child.stdout.resume());
    }
    this.unread = this.unread.length ? Buffer.concat([this.unread, chunk]) : chunk;
    while (this.unread.length >= HEAD_BYTES) {
      const end = HEAD_BYTES + this.unread.readUInt32BE(1);
      if (end > LONGEST_MESSAGE_BYTES) {
        this.child.stdout.destroy();
        this.child.stdin.destroy();
        this.child.kill('SIGKILL');
      }
      if (this.unread.length < end) return;
      const message = this.unread.subarray(0, end);
      this.unread = this.unread.subarray(end);
      this.listeners.get(message.toString('latin1', 0, 1))?.(message.subarray(HEAD_BYTES));
    }
  }
}
