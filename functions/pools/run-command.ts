import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { type FileHandle, open, unlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { randomToken } from '../../shared/contracts/ids.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { plainText } from '../../shared/runtime/terminal-codes.js';
import { formatDuration, MIB } from '../../shared/runtime/units.js';
import { pause, unlessAborted } from '../../shared/runtime/waiting.js';
import type { PoolDefinition } from './definition.js';

export interface CommandOptions {
  env: NodeJS.ProcessEnv;
  /** When the control plane shuts down, a command is left to finish. */
  closing: AbortSignal;
  /** Asked when its time is up. If so, it counts as a success and is not killed. */
  mayRunOn?: (() => Promise<boolean>) | undefined;
}

export type CommandName = 'start' | 'stop' | 'list';

export interface CommandEnd {
  /** Only of a `list` that succeeded. */
  stdout: string;
  /** Only of a `start` that succeeded. They may say why its machine never joins. */
  lastWords?: string;
  problem?: string;
}

const MOST_OUTPUT_BYTES = MIB;
const SHOWN = { bytes: 4096, lines: 5, characters: 600 };
const AS_GREP_DOES =
  'and printed nothing, as grep does when nothing matches. Without machines, it must exit with 0';
const TOKEN = /baton_[0-9a-z]{12,13}_[0-9a-f]+/g;

/** Not a pipe: a worker that `start` leaves running would hold that open, and be broken by its closing. */
async function openOutput(): Promise<FileHandle> {
  const path = join(tmpdir(), `baton-pool-${randomToken()}`);
  const file = await open(path, 'ax+', 0o600);
  await unlink(path);
  return file;
}

async function tailOf(file: FileHandle, bytes: number): Promise<{ text: string; isCut: boolean }> {
  const { size } = await file.stat();
  const length = Math.min(size, bytes);
  const { buffer } = await file.read(Buffer.alloc(length), 0, length, size - length);
  return { text: buffer.toString(), isCut: size > bytes };
}

/** Its last lines on stderr, or else on stdout. Every user may see them, so a token that `set -x` printed is masked. */
async function lastWords(outputs: FileHandle[]): Promise<string> {
  for (const output of outputs) {
    const { text } = await tailOf(output, SHOWN.bytes);
    const lines = text.split(/[\r\n]+/).flatMap((line) => plainText(line).trim() || []);
    const words = lines.slice(-SHOWN.lines).join('\n').replace(TOKEN, '***');
    if (words) return words.length > SHOWN.characters ? `…${words.slice(-SHOWN.characters)}` : words;
  }
  return '';
}

/** How it failed, if it did. */
async function runToEnd(
  pool: PoolDefinition,
  name: CommandName,
  { env, closing, mayRunOn }: CommandOptions,
  outputs: FileHandle[],
): Promise<string | undefined> {
  const child = spawn('/bin/sh', ['-c', pool[name]], {
    cwd: pool.folder,
    env,
    stdio: ['ignore', ...outputs.map(({ fd }) => fd)],
    detached: true,
  });
  child.unref();
  const ended = new AbortController();
  const exited = once(child, 'exit').finally(() => ended.abort());
  await unlessAborted(Promise.race([exited, pause(pool.commandTimeoutMs, ended.signal)]), closing).finally(
    () => ended.abort(),
  );
  const isRunning = (): boolean => child.exitCode === null && child.signalCode === null;
  if (isRunning() && (await mayRunOn?.())) return undefined;
  if (isRunning() && child.pid) {
    process.kill(-child.pid, 'SIGKILL');
    return `did not end within ${formatDuration(pool.commandTimeoutMs)}`;
  }
  if (child.signalCode) return `was killed by ${child.signalCode}`;
  return child.exitCode === 0 ? undefined : `exited with ${child.exitCode}`;
}

/** Runs one of a pool's commands, in a process group of its own. Throws only when the control plane shuts down. */
export async function runCommand(
  pool: PoolDefinition,
  name: CommandName,
  options: CommandOptions,
): Promise<CommandEnd> {
  const outputs: FileHandle[] = [];
  const failed = (how: string): CommandEnd => ({ stdout: '', problem: `${name} ${how}` });
  try {
    const stdout = await openOutput();
    outputs.push(stdout);
    outputs.push(await openOutput());
    const failure = await runToEnd(pool, name, options, outputs);
    const words = await lastWords(outputs.toReversed());
    if (failure && words) return failed(`${failure}: ${words}`);
    if (failure)
      return failed(name === 'list' && failure === 'exited with 1' ? `${failure} ${AS_GREP_DOES}` : failure);
    if (name !== 'list') return { stdout: '', lastWords: words };
    const { text, isCut } = await tailOf(stdout, MOST_OUTPUT_BYTES);
    return isCut ? failed('printed more than 1 MiB') : { stdout: text };
  } catch (error) {
    options.closing.throwIfAborted();
    return failed(`could not be run: ${messageOf(error)}`);
  } finally {
    await Promise.all(outputs.map((output) => output.close()));
  }
}
