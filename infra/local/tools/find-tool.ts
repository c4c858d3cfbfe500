import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { messageOf, UserError } from '../../../shared/runtime/errors.js';
import { spawnTied } from '../child-processes.js';
import { type FileLock, lockFile } from '../file-lock.js';
import { cacheFolder } from '../user-folders.js';
import { type InstallPlace, installCommandOf, installersOf } from './installers.js';
import { onPath } from './on-path.js';
import type { Tool } from './tool.js';

export interface ToolOptions {
  toolsDir?: string | undefined;
  /** Told when an install begins, as it takes a while. */
  announce(message: string): void;
}

const INSTALL_WAIT_MS = 20 * 60_000;

async function willDo(tool: Tool, path: string): Promise<boolean> {
  if (!tool.accepts) return existsSync(path);
  const printed = await promisify(execFile)(path, ['--version']).catch(() => null);
  return printed !== null && tool.accepts(printed.stdout);
}

function runnerHolding(lock: FileLock): InstallPlace['run'] {
  return async (command, args, env) => {
    const child = spawnTied(command, args, {
      env: { ...process.env, ...env },
      stdio: ['ignore', 'ignore', 'pipe', lock.fd],
    });
    let complaint = '';
    child.stderr?.on('data', (chunk) => {
      complaint = (complaint + chunk).slice(-500);
    });
    const [status] = await once(child, 'close');
    if (status !== 0) throw new Error(`${basename(command)} failed: ${complaint.trim()}`);
  };
}

/** The path of a tool: from PATH, else from Baton's own cache, where it is installed if need be. */
export async function findTool(tool: Tool, { toolsDir, announce }: ToolOptions): Promise<string> {
  for (const path of onPath(...tool.programs)) if (await willDo(tool, path)) return path;

  const cache = resolve(toolsDir ?? join(cacheFolder(), 'tools'));
  const prefix = join(cache, tool.programs[0]);
  const program = join(prefix, 'bin', tool.programs[0]);
  // Written last, so that an install that was cut short is never used.
  const marker = join(prefix, 'installed');
  const isInstalled = async (): Promise<boolean> => existsSync(marker) && willDo(tool, program);
  if (await isInstalled()) return program;

  await mkdir(cache, { recursive: true });
  const lock = await lockFile(`${prefix}.lock`, INSTALL_WAIT_MS);
  if (!lock) throw new UserError(`Another process is still installing ${tool.title} in ${prefix}.`);
  const downloads = `${prefix}.downloads`;
  const failures: string[] = [];
  try {
    if (await isInstalled()) return program;
    for (const { source, install } of installersOf(tool)) {
      announce(`Installing ${tool.title} from ${source} into ${prefix} (only this once)...`);
      for (const folder of [prefix, downloads]) await rm(folder, { recursive: true, force: true });
      try {
        await install({ prefix, downloads, run: runnerHolding(lock) });
        if (!(await willDo(tool, program))) throw new Error('what it has is too old, or does not run here');
        await writeFile(marker, '');
        return program;
      } catch (error) {
        failures.push(`Installing it from ${source} did not work: ${messageOf(error)}`);
      }
    }
  } finally {
    await rm(downloads, { recursive: true, force: true }).finally(lock.release);
  }
  const remedy = `Install it with:\n  ${installCommandOf(tool)}`;
  throw new UserError([`${tool.title} is needed, and is not on PATH.`, ...failures, remedy].join('\n'));
}
