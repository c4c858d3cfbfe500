// npx tsx test/bench/checkpoints.ts [scenario...] prints one line of JSON for each scenario.
// Each runs in a process of its own, so that its peak memory is its own.
import { execFileSync, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { streamArtifact } from '../../shared/checkpoint/artifact.js';
import { readManifest } from '../../shared/checkpoint/manifest.js';
import { loadSettings } from '../../shared/config/settings.js';
import { limitHeapGrowth } from '../../shared/runtime/heap.js';
import { GIB, MIB } from '../../shared/runtime/units.js';
import { openStore } from '../../shared/storage/open-store.js';
import type { Store } from '../../shared/storage/store.js';
import { JOB, Rig } from '../support/checkpoint-rig.js';
import { startMinio, type TestMinio } from '../support/servers.js';
import { tempFolder } from '../support/temp-folder.js';
import { TestProcess } from '../support/test-process.js';

type Figures = Record<string, number | null>;
const { signal } = new AbortController();

async function seconds(work: () => unknown): Promise<number> {
  const startedAt = performance.now();
  await work();
  return (performance.now() - startedAt) / 1000;
}

async function run(command: string[], env?: NodeJS.ProcessEnv): Promise<void> {
  const child = new TestProcess('step', command, { env: { ...process.env, ...env } });
  if ((await child.exited).code !== 0) throw new Error(child.output);
}

/** Writes every `step`th of `count` files of random bytes, a thousand to a folder. */
function writeFiles(folder: string, count: number, bytes: number, step = 1): Promise<void> {
  const source = `
import os
for n in range(0, ${count}, ${step}):
    os.makedirs(f'${folder}/{n // 1000}', exist_ok=True)
    with open(f'${folder}/{n // 1000}/{n}.bin', 'wb') as file:
        for at in range(0, ${bytes}, 2 ** 24): file.write(os.urandom(min(2 ** 24, ${bytes} - at)))
os.sync()`;
  return run(['python3', '-c', source]);
}

async function download(store: Store, id: string, format: 'tar.gz' | 'zip'): Promise<void> {
  const manifest = await readManifest(store, JOB, id);
  for await (const _ of streamArtifact({ store, jobId: JOB, manifest, format, signal }));
}

async function firstCheckpoint(store: Store, count: number, bytes: number) {
  const rig = await new Rig(store).prepare();
  await writeFiles(rig.outputDir, count, bytes);
  const startedAt = performance.now();
  const { id } = await rig.complete();
  const duration_ms = performance.now() - startedAt;
  await run(['rm', '-rf', rig.outputDir]);
  return { id, duration_ms };
}

/** Times one checkpoint, its download and its restore, and gives the attempt that resumed from it. */
async function roundTrip(store: Store, count: number, bytes: number) {
  const { id, duration_ms } = await firstCheckpoint(store, count, bytes);
  await run(['sync']);
  const resumed = new Rig(store);
  const times = {
    checkpoint_s: duration_ms / 1000,
    tar_gz_s: await seconds(() => download(store, id, 'tar.gz')),
    zip_s: await seconds(() => download(store, id, 'zip')),
    restore_s: await seconds(() => resumed.resume([id])),
  };
  await run(['sync']);
  return { times, resumed };
}

async function s5cmdTimes(minio: TestMinio, file: string): Promise<Figures> {
  if (spawnSync('s5cmd', ['version']).error) return { s5cmd_up_s: null, s5cmd_down_s: null };
  const copy = (from: string, to: string) =>
    seconds(() => run(['s5cmd', '--endpoint-url', minio.endpoint, 'cp', from, to], minio.env));
  const object = `s3://${minio.bucket}/yardstick`;
  return {
    s5cmd_up_s: await copy(file, object),
    s5cmd_down_s: await copy(object, join(tempFolder(), 'copy')),
  };
}

const scenarios: Record<string, (store: Store, minio: TestMinio) => Promise<Figures>> = {
  async 'empty-job'(store) {
    const times: number[] = [];
    for (let round = 0; round < 101; round++) {
      const rig = new Rig(store);
      times.push(
        await seconds(async () => {
          (await rig.prepare()).checkpointer.watch({ filesOpenForWriting: async () => [] });
          await rig.complete();
        }),
      );
    }
    return { median_ms: 1000 * (times.sort((a, b) => a - b)[50] as number) };
  },

  async '1-gib'(store, minio) {
    const { times, resumed } = await roundTrip(store, 1, GIB);
    return { ...times, ...(await s5cmdTimes(minio, join(resumed.outputDir, '0/0.bin'))) };
  },

  '4.5-gib': async (store) => (await roundTrip(store, 1, 4.5 * GIB)).times,

  async '1-percent-changed'(store) {
    const { times, resumed } = await roundTrip(store, 100, 10 * MIB);
    await resumed.prepare();
    await writeFiles(resumed.outputDir, 100, 10 * MIB, 100);
    const { uploaded_bytes, bytes } = await resumed.complete();
    return { ...times, uploaded_percent: (100 * uploaded_bytes) / bytes };
  },

  async '100000-files'(store) {
    const { times, resumed } = await roundTrip(store, 100_000, 4096);
    await resumed.run('wait_for("commit"); commit()');
    await writeFiles(resumed.outputDir, 100_000, 4096, 100);
    resumed.release('commit');
    const { uploaded_bytes, bytes, duration_ms } = await resumed.untilCommit(1);
    await resumed.finish('killed');
    return {
      ...times,
      uploaded_percent: (100 * uploaded_bytes) / bytes,
      second_checkpoint_s: duration_ms / 1000,
    };
  },

  async 'idle-watch'(store) {
    const rig = new Rig(store);
    await writeFiles(rig.outputDir, 100_000, 1);
    await rig.run('');
    const before = process.cpuUsage();
    // Long enough to take in a full listing, which at this size comes every five minutes.
    const wall = await seconds(() => sleep(310_000));
    const { user, system } = process.cpuUsage(before);
    await rig.finish('killed');
    return { percent_of_a_core: (user + system) / 1e4 / wall };
  },
};

async function measure(name: string): Promise<void> {
  const scenario = scenarios[name];
  if (!scenario) throw new Error(`No scenario ${name}. There are: ${Object.keys(scenarios).join(', ')}`);
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  // Loading them through tsx stalls far longer than it does in the built product.
  await Promise.all([import('archiver'), import('unzipper')]);
  limitHeapGrowth();
  const minio = await startMinio();
  const store = await openStore(minio.url, loadSettings({}), minio.env);
  // Its timer would count against an idle process.
  const delay = name === 'idle-watch' ? undefined : monitorEventLoopDelay({ resolution: 10 });
  delay?.enable();
  const figures = {
    ...(await scenario(store, minio)),
    peak_mib: process.resourceUsage().maxRSS / 1024,
    longest_stall_ms: delay ? delay.max / 1e6 : null,
  };
  const rounded = (_: string, value: unknown) =>
    typeof value === 'number' ? Number(value.toPrecision(3)) : value;
  console.log(JSON.stringify({ scenario: name, ...figures }, rounded));
  await minio.stop();
  process.exit();
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(scenarios);
if (names.length === 1) await measure(names[0] as string);
for (const name of names) {
  execFileSync(process.execPath, [...process.execArgv, fileURLToPath(import.meta.url), name], {
    stdio: 'inherit',
  });
}
