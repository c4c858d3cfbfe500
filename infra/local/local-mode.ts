import { randomBytes } from 'node:crypto';
import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Baton } from '../../shared/client/baton.js';
import { Unreachable } from '../../shared/client/errors.js';
import { loadSettings } from '../../shared/config/settings.js';
import { UserError } from '../../shared/runtime/errors.js';
import { type FileLock, lockFile } from '../../shared/runtime/file-lock.js';
import { cacheFolder } from '../../shared/runtime/user-folders.js';
import { afterThisProcess, spawnBaton } from './processes/child-processes.js';
import type { StackAddress } from './stack.js';
import { findTool } from './tools/find-tool.js';
import { REDIS } from './tools/tool.js';

export interface LocalOptions {
  /** Default 1. */
  workers?: number;
  /** Jobs that each worker runs at once. Default: one per GPU, or 1. */
  slots?: number;
  /** Paths that jobs may read. */
  mounts?: string[];
  /** Labels that the workers have. */
  labels?: Record<string, string>;
  /** Keeps the jobs for a later run. Default: a temporary folder, removed at the end. */
  dataDir?: string;
}

/** A client of a private Baton, which ends with `stop` or with this process. */
export interface LocalBaton extends Baton {
  readonly workerProcesses: { id: string; pid: number }[];
  stop(): Promise<void>;
}

/** A work folder that outlasts the run, so that the next one need not build its Python environments again. */
async function claimWorkDir(parent: string): Promise<{ workDir: string; lock: FileLock }> {
  await mkdir(parent, { recursive: true, mode: 0o700 });
  for (let number = 1; ; number++) {
    const lock = await lockFile(join(parent, `${number}.lock`));
    if (lock) return { workDir: join(parent, String(number)), lock };
  }
}

async function temporaryDataDir(): Promise<{ path: string; remove(): Promise<void> }> {
  const path = await mkdtemp(join(tmpdir(), 'baton-local-'));
  // The pause lets the stack die first.
  const callOff = afterThisProcess('sleep 1; rm -rf "$1"', path);
  return { path, remove: () => rm(path, { recursive: true, force: true, maxRetries: 3 }).then(callOff) };
}

/** Starts a private Baton for this program. Nothing replaces a worker that dies: with none left, jobs fail. */
export async function startLocal(options: LocalOptions = {}): Promise<LocalBaton> {
  const { workers = 1, slots, mounts = [], labels = {}, dataDir } = options;
  const settings = loadSettings();
  // The stack would install Redis too, but unseen.
  await findTool(REDIS, { toolsDir: settings.toolsDir, announce: console.error });
  const { workDir, lock } = await claimWorkDir(settings.workDir ?? join(cacheFolder(), 'local-mode'));
  const data = dataDir ? { path: dataDir, remove: async (): Promise<void> => {} } : await temporaryDataDir();
  // Other users of this machine can reach its loopback too.
  const token = randomBytes(24).toString('hex');

  const args = [
    ...['up', '--host=127.0.0.1', '--port=0', `--data-dir=${data.path}`, `--workers=${workers}`],
    ...(slots ? [`--slots=${slots}`] : []),
    ...mounts.map((path) => `--mount=${path}`),
    ...Object.entries(labels).map(([key, value]) => `--label=${key}=${value}`),
  ];
  const env = {
    BATON_LOG_LEVEL: 'error',
    ...process.env,
    BATON_ADMIN_TOKEN: token,
    BATON_WORK_DIR: workDir,
    BATON_FAIL_WITHOUT_WORKERS: 'true',
    BATON_POOLS_FILE: undefined,
    BATON_TLS_CERT_FILE: undefined,
    BATON_TLS_KEY_FILE: undefined,
  };
  const { child, ended, ready } = spawnBaton<StackAddress>(args, env, 'pipe');
  const stderr = child.stderr as Socket;
  let complaints = '';
  stderr.on('data', (chunk) => {
    complaints = (complaints + chunk).slice(-2000);
  });
  const cleared = ended.then(() => data.remove()).finally(lock.release);

  const address = await ready;
  if (!address) {
    await Promise.all([cleared, stderr.closed || new Promise((resolve) => stderr.once('close', resolve))]);
    throw new UserError(
      `The local Baton did not start: ${complaints.replace(/^error: /gm, '').trim() || (await ended)}`,
    );
  }
  // A program that forgets to stop it can still end.
  for (const handle of [child, child.channel, stderr]) handle?.unref();

  const baton = new Baton({ url: address.url, token });
  void ended.then((how) => baton.connection.giveUp(new Unreachable(`The local Baton has stopped (${how}).`)));
  return Object.assign(baton, {
    workerProcesses: address.workers,
    async stop(): Promise<void> {
      child.ref();
      child.kill('SIGTERM');
      // With its data about to go there is nothing to save, and a second signal skips the drain.
      if (!dataDir) child.kill('SIGINT');
      await cleared;
    },
  });
}
