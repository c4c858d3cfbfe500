import { spawnSync } from 'node:child_process';
import { pathToFileURL } from 'node:url';
import { loadSettings } from '../../shared/config/settings.js';
import { randomToken, sha256Hex } from '../../shared/contracts/ids.js';
import type { JobSpec } from '../../shared/contracts/submission.js';
import { createLogger } from '../../shared/runtime/logger.js';
import { layout } from '../../shared/storage/layout.js';
import { openStore } from '../../shared/storage/open-store.js';
import type { Store } from '../../shared/storage/store.js';
import {
  type NodeOptions,
  openNodeRuntime,
  type Resume,
  type WorkspaceJob,
} from '../../workers/attempt/workspace/node-runtime.js';
import { canTest, failureOf } from './abilities.js';
import { cleanEnv } from './baton.js';
import { PYTHON, QUICK_PYTHON } from './python.js';
import { tempFolder } from './temp-folder.js';
import { until } from './until.js';

export const bubblewrapWorks = canTest(
  'sandbox',
  failureOf(['bwrap', '--unshare-user', '--unshare-pid', '--ro-bind', '/', '/', '--proc', '/proc', 'true']),
);

export const SANDBOXES = bubblewrapWorks ? (['none', 'bwrap'] as const) : (['none'] as const);

export { PYTHON };

const FRESH: Resume = { resumed: false, latestCheckpointFolder: null };
const PLAIN_SPEC: JobSpec = {
  ...{ name: null, group: null, training_script: null, command: null, code: null, resume_args: [], env: {} },
  ...{ secret_names: [], requirements: null, setup_command: null, training_config: '{}' },
  ...{ dataset: null, base_model: null, priority: 0, max_worker_losses: 3, attempt_timeout_seconds: null },
  ...{ depends_on: [], depends_on_mode: 'completed', output_dir: 'output', checkpoint_mode: 'auto' },
  ...{ checkpoint_interval_seconds: 300, keep_checkpoints: 3, checkpoint_exclude: [] },
  ...{ auto_resume: false, test_resume: false, resume_from: null },
  ...{ requirements_file: null, expand_env: false, unsent_paths: [] },
  needs: { gpus: 0, vram_gb: 0, ram_gb: 0, disk_gb: 0, labels: {}, paths: [] },
};

type Extras = Partial<WorkspaceJob> & { resume?: Resume };
export type TestNode = Awaited<ReturnType<typeof openTestNode>>;

/** A worker's node runtime in this process, on a directory store, without Redis or an agent. */
export async function openTestNode(
  options: Partial<NodeOptions> & { wrapStore?: (store: Store) => Store } = {},
) {
  const env = {
    ...cleanEnv(),
    BATON_PYTHON: QUICK_PYTHON,
    BATON_SANDBOX: 'none',
    BATON_LOG_LEVEL: 'silent',
    ...options.env,
  };
  const settings = loadSettings(env);
  const storeDir = tempFolder();
  const plainStore = await openStore(pathToFileURL(storeDir).href, settings);
  const store = options.wrapStore?.(plainStore) ?? plainStore;
  const { workDir = tempFolder(), gpus, mounts = [], hiddenPaths = [storeDir] } = options;
  const log = options.log ?? createLogger('worker', settings);
  const runtime = await openNodeRuntime({
    ...options,
    settings,
    log,
    workDir,
    gpus,
    mounts,
    hiddenPaths,
    env,
  });

  function attempt(spec: Partial<JobSpec> | string, { resume = FRESH, ...extras }: Extras = {}) {
    const seen = { stdout: '', stderr: '', log: '' };
    const cancel = new AbortController();
    const workspace = runtime.createWorkspace({
      ...{ jobId: `jx${randomToken()}`, fence: `1-${randomToken()}`, gpus: [], secrets: {} },
      ...{ store, uploadedDataset: null, dependencies: [], signal: cancel.signal },
      spec: { ...PLAIN_SPEC, ...(typeof spec === 'string' ? { training_script: spec } : spec) },
      log: (line) => {
        seen.log += `${line}\n`;
      },
      warn: (text) => {
        seen.log += `Warning: ${text}\n`;
      },
      onOutput: (source, chunk) => {
        seen[source] += chunk;
      },
      ...extras,
    });
    const start = async () => {
      await workspace.prepare();
      await workspace.runSetupCommand(resume);
      return workspace.start(resume);
    };
    const untilPrinted = (text: string) =>
      until(
        () => Object.values(seen).some((printed) => printed.includes(text)),
        () => `${text} in ${JSON.stringify(seen)}`,
      );
    return { workspace, seen, cancel, start, untilPrinted };
  }

  /** Runs a job from start to clean-up. */
  async function run(spec: Partial<JobSpec> | string, extras?: Extras) {
    const { workspace, seen, start } = attempt(spec, extras);
    try {
      return { ...(await (await start()).exited), ...seen };
    } finally {
      await workspace.remove();
    }
  }

  /** What the job prints last, as JSON. It must succeed. */
  async function printed(spec: Partial<JobSpec> | string, extras?: Extras) {
    const result = await run(spec, extras);
    if (result.code !== 0) throw new Error(`The job failed: ${JSON.stringify(result)}`);
    return JSON.parse(result.stdout.trim().split('\n').at(-1) ?? '');
  }

  async function blob(filename: string, content: Buffer | string) {
    const bytes = Buffer.from(content);
    const sha256 = sha256Hex(bytes);
    const file = { key: layout.blob(sha256), filename, bytes: bytes.length };
    await plainStore.put(file.key, bytes);
    return { kind: 'blob' as const, ref: `sha256:${sha256}`, sha256, file };
  }

  return {
    runtime,
    store: plainStore,
    storeDir,
    workDir,
    attempt,
    run,
    printed,
    blob,
    close: () => runtime.close(),
  };
}

/** Host processes whose command line holds the text. It finds those in a sandbox too. */
export function processesWith(text: string): number[] {
  const lines = spawnSync('ps', ['-Aww', '-o', 'pid=,args='], { encoding: 'utf8' }).stdout.split('\n');
  return lines.filter((line) => line.includes(text)).map((line) => Number.parseInt(line, 10));
}

/** Python that leaves a grandchild in a session of its own, deaf to SIGTERM, with `mark` in its command line. */
export function stubbornGrandchild(mark: string): string {
  return `
import os, signal, sys, time
ready, tell = os.pipe()
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.execv(sys.executable, [sys.executable, "-c", "import time; time.sleep(600)", "${mark}"])
    os._exit(0)
os.close(tell)
os.read(ready, 1)
print("grandchild started")
`;
}
