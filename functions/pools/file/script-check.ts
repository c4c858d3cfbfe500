import { accessSync, closeSync, constants, existsSync, openSync, readSync, statSync } from 'node:fs';
import { resolve } from 'node:path';

// A program and plain arguments. What anything more than that runs is for the shell to say.
const PLAIN_COMMAND = /^([\p{L}\d_.][\p{L}\d_./+-]*)(?: [\p{L}\d_./+=:, -]*)?$/u;

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function startOf(path: string): string {
  try {
    const file = openSync(path, 'r');
    const bytes = Buffer.alloc(512);
    const length = readSync(file, bytes);
    closeSync(file);
    return bytes.toString('utf8', 0, length);
  } catch {
    // A program may be executable without being readable.
    return '';
  }
}

/** Why a command that plainly names a script of `folder` could never run, if that is so. */
export function scriptFault(command: string, folder: string): string | undefined {
  const program = PLAIN_COMMAND.exec(command)?.[1];
  if (program === undefined) return undefined;
  const path = resolve(folder, program);
  if (!program.includes('/')) {
    const isBeside = /\w\.(sh|py)$/.test(program) && existsSync(path);
    return isBeside ? `the shell would look for ${program} on PATH; write ./${program}` : undefined;
  }
  if (!existsSync(path)) return `there is no ${path}; commands run in the folder of the pools file`;
  if (!statSync(path).isFile()) return `${path} is not a file`;
  if (!isExecutable(path)) return `${path} is not executable; run chmod +x on it`;
  const start = startOf(path);
  if (/^[^\0\n]*\r\n/.test(start)) return `${path} has Windows line ends (CRLF); save it with LF`;
  if (start.startsWith('\uFEFF#!')) return `${path} starts with a byte order mark; save it without one`;
  return undefined;
}
