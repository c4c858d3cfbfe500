import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, it, vi } from 'vitest';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import { layout } from '../../../shared/storage/layout.js';
import { filesIn, flipByte, SCRIPT_PRELUDE } from '../../support/checkpoint-rig.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { tempFolder } from '../../support/temp-folder.js';

vi.setConfig({ maxConcurrency: 8 });
const patiently = { timeout: 60_000 };
let cluster: Cluster;
let storeRoot: string;
beforeAll(async () => {
  cluster = await startCluster({ env: { BATON_SLOTS: '8', BATON_SWEEP_SECONDS: '0.5' } });
  storeRoot = fileURLToPath(cluster.storeUrl);
});
afterAll(() => cluster.stop());

async function submit(source: string, request: JobRequest = {}) {
  const gates = tempFolder();
  const id = await cluster.submit({
    training_script: SCRIPT_PRELUDE + source,
    env: { GATES: gates },
    ...request,
  });
  return { id, release: (gate: string) => writeFileSync(join(gates, gate), '') };
}

const textsOf = async (id: string, checkpoint?: string) =>
  Object.fromEntries(
    Object.entries(await cluster.artifact(id, checkpoint)).map(([path, bytes]) => [path, `${bytes}`]),
  );
const storedFor = (id: string) => filesIn(join(storeRoot, layout.checkpointsOf(id)));
const manifestsOf = async (id: string) =>
  Object.keys(await storedFor(id)).filter((key) => key.endsWith('manifest.json'));
const untilCheckpoints = (id: string, count: number) =>
  cluster.untilJob(id, (job) => job.checkpoint_key?.endsWith(`-${count}`));

/** Commits `step` 1 to 3 and crashes. A later attempt says what it found. */
async function failedAfterThreeSaves(whenResumed = `print('found', open('step').read())`) {
  const { id, release } = await submit(`
if os.environ['BATON_EPOCH'] != '1':
    ${whenResumed}
    sys.exit()
for step in (1, 2, 3):
    save('step', step); commit(); wait_for(str(step))
save('step', 'half')
sys.exit(1)`);
  for (const step of [1, 2, 3]) {
    await untilCheckpoints(id, step);
    release(String(step));
  }
  await cluster.untilJob(id, 'FAILED');
  const checkpoints = await cluster.checkpoints(id);
  return { id, checkpoints, resumable: checkpoints.filter(({ resumable }) => resumable) };
}

describe.concurrent("a job's checkpoints", () => {
  it('stay bounded over 50 rotations, and only the final one outlives completion', async ({ expect }) => {
    const { id, release } = await submit(
      `
save('base.pt', os.urandom(2 ** 20))
for n in range(20): save(f'vocabulary/{n}', os.urandom(8000))
for step in range(1, 51):
    save(f'checkpoint-{step}/model.pt', os.urandom(100_000))
    save(f'samples/{step}', step)
    shutil.rmtree(f'checkpoint-{step - 1}', ignore_errors=True)
    commit()
wait_for('end')`,
      { keep_checkpoints: 2, checkpoint_mode: 'explicit' },
    );
    await cluster.untilJob(id, (job) => job.checkpoint?.files === 72);
    const storedBytes = async () => Object.values(await storedFor(id)).join('').length;
    await expect.poll(() => manifestsOf(id), patiently).toHaveLength(2);
    await expect.poll(storedBytes, patiently).toBeLessThan(2 ** 20 + 10 * 100_000);
    const [newest, older] = await cluster.checkpoints(id);
    expect(newest?.uploaded_bytes).toBeLessThan(200_000);
    expect(await cluster.artifact(id, older?.id)).toHaveProperty(['base.pt']);

    release('end');
    const { checkpoint_key } = await cluster.untilJob(id, 'COMPLETED');
    await expect.poll(() => manifestsOf(id), patiently).toEqual([`${checkpoint_key}/manifest.json`]);
    expect(await cluster.checkpoints(id)).toHaveLength(1);
    expect(Object.keys(await cluster.artifact(id))).toHaveLength(72);
  });

  it('are listed newest first; what a crash left can be downloaded, but a retry resumes from before it', async () => {
    const { id, checkpoints } = await failedAfterThreeSaves();
    expect(checkpoints.map(({ resumable }) => resumable)).toEqual([false, true, true, true]);
    expect(await textsOf(id)).toEqual({ step: 'half' });
    expect(await textsOf(id, checkpoints[2]?.id)).toEqual({ step: '2' });
    expect(
      (await cluster.fetch(`/jobs/${id}/retry?checkpoint=${checkpoints[0]?.id}`, { method: 'POST' })).ok,
    ).toBe(false);
    await cluster.ok('POST', `/jobs/${id}/retry`);
    await cluster.untilLog(id, 'found 3');
  });

  it('let a retry start from a chosen one, which the error of a failed resume suggests', async () => {
    const { id, resumable } = await failedAfterThreeSaves(`assert open('step').read() == '2'`);
    await cluster.ok('POST', `/jobs/${id}/retry`);
    const failed = await cluster.untilJob(id, 'FAILED');
    expect(failed.error).toContain(resumable[1]?.id);
    await cluster.ok('POST', `/jobs/${id}/retry?checkpoint=${resumable[1]?.id}`);
    expect((await cluster.untilJob(id, 'COMPLETED')).attempts.at(-1)?.resumed_from).toBe(resumable[1]?.id);
  });

  it('fall back from a flipped byte, and say so', async () => {
    const { id, resumable } = await failedAfterThreeSaves();
    flipByte(join(storeRoot, layout.checkpoint(id, `${resumable[0]?.id}`), 'pack-1.zip'));
    await expect(textsOf(id, resumable[0]?.id)).rejects.toThrow();
    await cluster.ok('POST', `/jobs/${id}/retry`);
    const job = await cluster.untilJob(id, 'COMPLETED');
    expect(await cluster.logs(id)).toMatch(/Fell back to the older checkpoint[\s\S]*found 2/);
    expect(job.attempts.at(-1)?.resumed_from).toBe(resumable[1]?.id);
    expect(job.warnings.join()).toContain('damaged');
  });

  it('fail the job, and never start it over, when none is intact', async () => {
    const { id, resumable } = await failedAfterThreeSaves();
    for (const checkpoint of resumable)
      flipByte(join(storeRoot, layout.checkpoint(id, checkpoint.id), 'pack-1.zip'));
    await cluster.ok('POST', `/jobs/${id}/retry`);
    expect((await cluster.untilJob(id, 'FAILED')).error_code).toBe('checkpoint_damaged');
  });

  it('set the resume variables and arguments only when something was restored', async () => {
    const source = `
print('saw', os.environ.get('BATON_RESUMED'), [os.path.relpath(word) for word in sys.argv[1:]])
if os.environ['BATON_EPOCH'] == '1':
    save('checkpoint-9/a', 9); save('checkpoint-10/a', 10); commit()
    sys.exit(1)`;
    // biome-ignore lint/suspicious/noTemplateCurlyInString: Baton's own syntax
    const { id } = await submit(source, { resume_args: ['from', '${BATON_LATEST_CHECKPOINT}'] });
    await cluster.untilJob(id, 'FAILED');
    await cluster.ok('POST', `/jobs/${id}/retry`);
    await cluster.untilJob(id, 'COMPLETED');
    expect((await cluster.logs(id)).match(/saw .*/g)).toEqual([
      'saw None []',
      "saw 1 ['from', 'checkpoint-10']",
    ]);
  });

  it('follow output_dir and checkpoint_exclude', async () => {
    const { id } = await submit(`save('model.pt', 1); save('a/b.tmp', 2); save('cache/c', 3)`, {
      output_dir: '.',
      checkpoint_exclude: ['*.tmp', 'cache'],
    });
    expect((await cluster.untilJob(id, 'COMPLETED')).warnings).toEqual([]);
    expect(await textsOf(id)).toEqual({ 'model.pt': '1' });
  });

  it('come with a warning that names output_dir when the script saves where it runs', async () => {
    const id = await cluster.submit(`open('model.pt', 'w').write('x')`);
    expect((await cluster.untilJob(id, 'COMPLETED')).warnings.join()).toContain('output_dir');
  });

  it('download while the job runs, in both formats', async () => {
    const { id, release } = await submit(
      `wait_for('save'); save('a/model.pt', 'one'); commit(); wait_for('end')`,
    );
    expect((await cluster.fetch(`/jobs/${id}/artifact`)).status).toBe(404);
    release('save');
    await untilCheckpoints(id, 1);
    for (const [query, command] of [
      ['', ['tar', '-xzf']],
      ['?format=zip', ['unzip', '-q']],
    ] as const) {
      const archive = await (await cluster.ok('GET', `/jobs/${id}/artifact${query}`)).arrayBuffer();
      const cwd = tempFolder({ archive: new Uint8Array(archive) });
      execFileSync(command[0], [command[1], 'archive'], { cwd });
      expect(readFileSync(join(cwd, 'a/model.pt'), 'utf8')).toBe('one');
    }
    release('end');
  });

  it('go with a purge', async ({ expect }) => {
    const { id } = await submit(`save('model.pt', 1)`);
    await cluster.untilJob(id, 'COMPLETED');
    expect(await manifestsOf(id)).toHaveLength(1);
    await cluster.ok('POST', `/jobs/${id}/purge`);
    await expect.poll(() => existsSync(join(storeRoot, layout.dataOf(id))), patiently).toBe(false);
    expect((await cluster.fetch(`/jobs/${id}/artifact`)).status).toBe(404);
  });
});

it('retention purges an ended job, and leaves a running one', async () => {
  const brief = await startCluster({
    env: { BATON_SLOTS: '2', BATON_SWEEP_SECONDS: '0.3', BATON_RETENTION_DAYS: String(1 / 86_400) },
  });
  try {
    const running = await brief.submit(`${SCRIPT_PRELUDE}save('model.pt', 1); commit(); time.sleep(600)`);
    await brief.untilJob(running, (job) => job.checkpoint);
    const ended = await brief.submit(`${SCRIPT_PRELUDE}save('model.pt', 1)`);
    await expect.poll(async () => (await brief.fetch(`/jobs/${ended}`)).status, patiently).toBe(404);
    await expect
      .poll(() => existsSync(join(fileURLToPath(brief.storeUrl), layout.dataOf(ended))), patiently)
      .toBe(false);
    expect(await brief.artifact(running)).toHaveProperty(['model.pt']);
  } finally {
    await brief.stop();
  }
});
