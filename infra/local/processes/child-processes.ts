import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { fileURLToPath } from 'node:url';

/** Runs a shell script once this process is gone, even if by SIGKILL. The result calls that off. */
export function afterThisProcess(script: string, ...args: string[]): () => void {
  // The pipe reaches its end without a line only when this process dies.
  const watcher = spawn('/bin/sh', ['-c', `read _ || { ${script}; }`, 'baton-watcher', ...args], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
    cwd: '/',
    env: { PATH: process.env.PATH },
  });
  watcher.on('error', () => {}).unref();
  (watcher.stdin as Socket).on('error', () => {}).unref();
  return () => watcher.stdin.end('\n');
}

/** A child that dies with this process. It has a process group of its own, so Ctrl-C does not reach it. */
export function spawnTied(command: string, args: string[], options: SpawnOptions): ChildProcess {
  const child = spawn(command, args, { ...options, detached: true });
  if (child.pid) child.once('exit', afterThisProcess('kill -KILL "-$1"', String(child.pid)));
  return child;
}

/** Resolves with how the child ended, such as "exit code 1" or "SIGKILL". Call it right after spawning. */
export function endOf(child: ChildProcess): Promise<string> {
  return new Promise((resolve) => {
    child.once('exit', (code, signal) => resolve(signal ?? `exit code ${code}`));
    child.once('error', (error) => resolve(error.message));
  });
}

/** Sends SIGTERM, and SIGKILL if the child has not ended after `graceMs`. */
export async function stopChild(
  child: ChildProcess,
  ended: Promise<unknown>,
  graceMs: number,
): Promise<void> {
  child.kill('SIGTERM');
  const timer = setTimeout(() => child.kill('SIGKILL'), graceMs);
  await ended;
  clearTimeout(timer);
}

/** Runs a `baton` service as a tied child. `ready` gives what it reports once it is up, or null if it ends first. */
export function spawnBaton<Report>(
  args: string[],
  env: NodeJS.ProcessEnv,
  stderr: 'inherit' | 'pipe',
): { child: ChildProcess; ended: Promise<string>; ready: Promise<Report | null> } {
  const main = fileURLToPath(new URL('../../cli/main.js', import.meta.url));
  const child = spawnTied(process.execPath, [main, ...args], {
    env,
    stdio: ['ignore', 'ignore', stderr, 'ipc'],
  });
  const ended = endOf(child);
  const reported = new Promise<Report>((resolve) => child.once('message', resolve));
  return { child, ended, ready: Promise.race([reported, ended.then(() => null)]) };
}
