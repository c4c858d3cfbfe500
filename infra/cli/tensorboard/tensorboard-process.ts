import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { UserError } from '../../../shared/runtime/errors.js';
import { Deferred } from '../../../shared/runtime/waiting.js';

const GRACE_MS = 5000;
const HAS_MODULE = 'import importlib.util as u; assert u.find_spec("tensorboard.main")';

/** The command that starts the user's TensorBoard. */
export function findTensorBoard(): string[] {
  const succeeds = (program: string, ...args: string[]): boolean =>
    spawnSync(program, args, { stdio: 'ignore' }).status === 0;
  if (succeeds('/bin/sh', '-c', 'command -v tensorboard')) return ['tensorboard'];
  if (succeeds('python3', '-c', HAS_MODULE)) return ['python3', '-m', 'tensorboard.main'];
  throw new UserError(
    'TensorBoard is not installed here: it is neither on PATH nor a module of python3. ' +
      'Run "pip install tensorboard", or activate the environment that has it.',
  );
}

/** Baton's arguments come first, so that the user's override them. */
export function argumentsFor(logdir: string, own: string[]): string[] {
  const gives = (flag: RegExp): boolean => own.some((argument) => flag.test(argument));
  if (gives(/^--logdir(_spec)?(=|$)/))
    throw new UserError("Leave --logdir out: Baton gives TensorBoard the jobs' files.");
  const host = gives(/^--(host|bind_all)(=|$)/) ? [] : ['--host', '127.0.0.1'];
  // Without these, its Python loader follows only the last file of a run.
  const everyFile = ['--reload_multifile', 'true', '--reload_multifile_inactive_secs', '-1'];
  return ['--logdir', logdir, ...host, ...everyFile, ...own];
}

/** One TensorBoard at one address, across its restarts. */
export class TensorBoardProcess {
  readonly url = new Deferred<string>();
  /** Its exit status, if it ends without being asked to. */
  readonly ended = new Deferred<number>();
  private child: ChildProcess | undefined;

  constructor(private readonly command: string[]) {
    process.on('exit', () => this.child?.kill('SIGKILL'));
  }

  start(): void {
    const [program = '', ...args] = this.command;
    const port = this.url.value && new URL(this.url.value).port;
    // Its output goes to stderr, since stdout is for the address alone.
    const child = spawn(program, port ? [...args, '--port', port] : args, { stdio: ['ignore', 2, 'pipe'] });
    this.child = child;
    createInterface(child.stderr as NodeJS.ReadableStream).on('line', (line) => {
      const [, url] = /^TensorBoard \S+ at (https?:\/\/\S+)/.exec(line) ?? [];
      if (url) this.url.resolve(url);
      else process.stderr.write(`${line}\n`);
    });
    child.on('error', (error) => process.stderr.write(`${error.message}\n`));
    child.on('close', (code) => this.child === child && this.ended.resolve(code ?? 1));
  }

  async stop(): Promise<void> {
    const { child } = this;
    if (!child || child.exitCode !== null || child.signalCode !== null) return;
    child.removeAllListeners('close').kill();
    const overdue = setTimeout(() => child.kill('SIGKILL'), GRACE_MS);
    await once(child, 'exit');
    clearTimeout(overdue);
  }
}
