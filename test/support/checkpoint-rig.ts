import { constants, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { loadSettings } from '../../shared/config/settings.js';
import type { UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';
import { randomToken } from '../../shared/contracts/ids.js';
import { pathOnDisk } from '../../shared/runtime/file-names.js';
import { openStore } from '../../shared/storage/open-store.js';
import type { Store } from '../../shared/storage/store.js';
import { Checkpointer } from '../../workers/checkpoint/checkpointer.js';
import { listFolder } from '../../workers/checkpoint/files/listing.js';
import type { CheckpointerOptions } from '../../workers/checkpoint/options.js';
import { type Restored, restoreNewestIntact } from '../../workers/checkpoint/restore/newest-intact.js';
import { restoreCheckpoint } from '../../workers/checkpoint/restore/restore-checkpoint.js';
import type { UploadQueue } from '../../workers/checkpoint/upload-queue.js';
import type { OpenFile } from '../../workers/process/script-process.js';
import { QUICK_PYTHON } from './python.js';
import { tempFolder } from './temp-folder.js';
import { TestProcess } from './test-process.js';
import { until } from './until.js';

export const JOB = 'a0000000000000';

/** Python for scripts that save. `wait_for` holds a script until its test calls `release`. */
export const SCRIPT_PRELUDE = `
import os, shutil, signal, sys, time
os.chdir(os.environ['OUTPUT_DIR'])
def save(path, data):
    os.makedirs(os.path.dirname(path) or '.', exist_ok=True)
    with open(path, 'wb') as file:
        file.write(data if isinstance(data, bytes) else str(data).encode())
def commit():
    open(os.environ['BATON_COMMIT_FILE'], 'w').close()
    while os.path.exists(os.environ['BATON_COMMIT_FILE']):
        time.sleep(0.005)
def wait_for(name):
    while not os.path.exists(os.path.join(os.environ['GATES'], name)):
        time.sleep(0.01)
`;

export async function directoryStore(): Promise<{ store: Store; root: string }> {
  const root = tempFolder();
  return { store: await openStore(pathToFileURL(root).href, loadSettings({})), root };
}

/** The store with some of its methods replaced. */
export function wrapStore(store: Store, replaced: Partial<Store>): Store {
  return Object.assign(Object.create(store), replaced);
}

export function flipByte(file: string, position?: number): void {
  const bytes = readFileSync(file);
  const at = position ?? bytes.length >> 1;
  bytes.writeUInt8(bytes.readUInt8(at) ^ 1, at);
  writeFileSync(file, bytes);
}

/** The regular files below a folder, with one character for each byte. */
export async function filesIn(folder: string): Promise<Record<string, string>> {
  const files = [...(await listFolder(folder)).values()].filter(({ type }) => type === 'file');
  return Object.fromEntries(
    files.map(({ path }) => [path, readFileSync(pathOnDisk(folder, path), 'latin1')]),
  );
}

function filesOpenBy(pid: number): OpenFile[] {
  const orNone = <T>(read: () => T[]): T[] => {
    try {
      return read();
    } catch {
      return [];
    }
  };
  return orNone(() => readdirSync(`/proc/${pid}/fd`)).flatMap((fd) =>
    orNone(() => {
      const info = readFileSync(`/proc/${pid}/fdinfo/${fd}`, 'utf8');
      const flags = Number.parseInt(/flags:\s*(\d+)/.exec(info)?.[1] ?? '0', 8);
      const { dev, ino } = statSync(`/proc/${pid}/fd/${fd}`, { bigint: true });
      return flags & 3 ? [{ dev, ino, append: Boolean(flags & constants.O_APPEND) }] : [];
    }),
  );
}

export interface RigOptions extends Partial<CheckpointerOptions['spec']> {
  outputName?: string;
  visibleOutputDir?: string;
  maxCheckpointFiles?: number;
  logRefreshMs?: number;
}

/** One attempt's folders and Checkpointer, with a list in place of Redis. */
export class Rig {
  readonly root = tempFolder();
  readonly jobDir = join(this.root, 'job');
  readonly commitFile = join(this.root, 'commit');
  readonly spoolDir = join(this.root, 'spool');
  readonly outputDir: string;
  readonly commits: UploadedCheckpoint[] = [];
  readonly lines: string[] = [];
  readonly warnings: string[] = [];
  readonly controller = new AbortController();
  problem: string | null = null;
  restored: Restored | null = null;
  checkpointer!: Checkpointer;
  uploads!: UploadQueue;
  script!: TestProcess;

  constructor(
    readonly store: Store,
    private readonly options: RigOptions = {},
  ) {
    this.outputDir = join(this.jobDir, options.outputName ?? 'output');
    mkdirSync(this.outputDir, { recursive: true });
  }

  async resume(candidates: string[]): Promise<this> {
    const exclude = this.options.checkpoint_exclude ?? [];
    this.restored = await restoreNewestIntact({ ...this.common(), candidates, exclude });
    return this;
  }

  async prepare(): Promise<this> {
    const { jobDir, spoolDir, commitFile, restored, options } = this;
    this.checkpointer = new Checkpointer({
      ...this.common(),
      fence: `1-${randomToken()}`,
      spec: { checkpoint_mode: 'auto', checkpoint_interval_seconds: 300, checkpoint_exclude: [], ...options },
      settings: {
        maxCheckpointFiles: options.maxCheckpointFiles ?? 1_000_000,
        logRefreshMs: options.logRefreshMs ?? 0,
      },
      jobDir,
      spoolDir,
      commitFile,
      restored,
      backUpDatabase: async () => null,
      commit: async (checkpoint) => void this.commits.push(checkpoint),
      reportProblem: (why) => {
        this.problem = why;
      },
      warn: (text) => this.warnings.push(text),
    });
    this.uploads = (await this.checkpointer.prepare()).uploads;
    return this;
  }

  /** Runs Python in the output folder under watch. It stays alive after its last line. */
  async run(source: string): Promise<this> {
    await this.prepare();
    const env = {
      PATH: process.env.PATH,
      OUTPUT_DIR: this.outputDir,
      BATON_COMMIT_FILE: this.commitFile,
      GATES: this.root,
    };
    const program = `${SCRIPT_PRELUDE}${source}\nprint('done')\ntime.sleep(600)`;
    this.script = new TestProcess('script', [QUICK_PYTHON, '-u', '-c', program], { env });
    this.checkpointer.watch({
      filesOpenForWriting: async () => filesOpenBy(this.script.pid),
      phase: async () => 'running',
    });
    return this;
  }

  release(gate: string): void {
    writeFileSync(join(this.root, gate), '');
  }

  /** The nth commit, from 1. */
  untilCommit(n: number): Promise<UploadedCheckpoint> {
    const describe = () =>
      `commit ${n}; problem: ${this.problem}; the script printed: ${this.script?.output}`;
    return until(() => this.commits[n - 1], describe);
  }

  untilProblem(pattern: RegExp): Promise<unknown> {
    return until(
      () => pattern.test(this.problem ?? ''),
      () => `${pattern}, not ${this.problem}`,
    );
  }

  /** Kills the script, and finishes. */
  async finish(how: Parameters<Checkpointer['finish']>[0]): Promise<UploadedCheckpoint | null> {
    await this.script?.kill();
    return this.checkpointer.finish(how);
  }

  async complete(): Promise<UploadedCheckpoint> {
    return (await this.finish('completed')) as UploadedCheckpoint;
  }

  async restoredCopy({ id }: { id: string }): Promise<string> {
    const into = tempFolder();
    const { signal } = new AbortController();
    await restoreCheckpoint({ store: this.store, jobId: JOB, checkpointId: id, into, signal });
    return into;
  }

  async filesOf(checkpoint: { id: string } | null): Promise<Record<string, string>> {
    if (!checkpoint) throw new Error('There is no checkpoint');
    return filesIn(await this.restoredCopy(checkpoint));
  }

  private common() {
    const { store, outputDir, controller, options } = this;
    const log = (line: string) => void this.lines.push(line);
    return {
      store,
      jobId: JOB,
      outputDir,
      visibleOutputDir: options.visibleOutputDir,
      signal: controller.signal,
      log,
    };
  }
}
