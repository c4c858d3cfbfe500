// One checkpoint from the folders of two real workers.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import type { JobRequest } from '../../shared/contracts/job-request.js';
import { type Cluster, startCluster } from '../support/cluster.js';
import { ranksJob } from '../support/ranks.js';
import { Gate } from '../support/scripts.js';
import { until } from '../support/until.js';
import { savedBy, untilSaved } from './support.js';

describe.concurrent('the checkpoint of two members', () => {
  let cluster: Cluster;
  beforeAll(async () => {
    cluster = await startCluster({ workers: 2, env: { BATON_SLOTS: '12' } });
  });
  afterAll(() => cluster.stop());

  /** Cancels the job once it has saved that, and runs it again to its end. */
  async function resumeAfter(id: string, path: string, value: unknown) {
    await untilSaved(cluster, id, path, value);
    await cluster.ok('DELETE', `/jobs/${id}`);
    await until(() => cluster.ok('POST', `/jobs/${id}/retry`), 'the retry');
    return cluster.untilJob(id, 'COMPLETED');
  }

  const MODES: [string, string, JobRequest][] = [
    ['auto', 'pass', {}],
    ['interval', 'pass', { checkpoint_mode: 'interval' }],
    ['explicit', 'commit()', { checkpoint_mode: 'explicit' }],
  ];
  it.each(MODES)('%s: waits for the member that is late with its part', async (_, afterSave, request) => {
    const [second, late] = [new Gate(), new Gate()];
    const id = await cluster.submit(
      ranksJob(
        `
save(f"shard-{RANK}.json", 1)
${afterSave}
${second.wait}
if RANK == 1:
    ${late.wait}
save(f"shard-{RANK}.json", 2)
${afterSave}
forever()`,
        { ...request, checkpoint_interval_seconds: 1 },
      ),
    );
    await untilSaved(cluster, id, 'shard-0.json', 1);
    second.open();
    await cluster.untilJob(id, (job) =>
      job.checkpoint_problem?.match(/^node 1 .*(has not made its part|has committed 1 time)/),
    );
    expect(await savedBy(cluster, id)).toEqual({ 'shard-0.json': 1, 'shard-1.json': 1 });
    late.open();
    expect(await untilSaved(cluster, id, 'shard-0.json', 2)).toEqual({
      'shard-0.json': 2,
      'shard-1.json': 2,
    });
    await cluster.ok('DELETE', `/jobs/${id}`);
  });

  it('joins equal commits although one member runs far ahead', async () => {
    const [second, rest] = [new Gate(), new Gate()];
    const id = await cluster.submit(
      ranksJob(
        `
for step in range(1, 7):
    if RANK == 1 and step == 2:
        ${second.wait}
    if RANK == 1 and step == 3:
        ${rest.wait}
    save(f"shard-{RANK}.json", step)
    commit()
print("all committed")
forever()`,
        { checkpoint_mode: 'explicit' },
      ),
    );
    await cluster.untilLog(id, 'all committed');
    second.open();
    expect(await untilSaved(cluster, id, 'shard-1.json', 2)).toEqual({
      'shard-0.json': 2,
      'shard-1.json': 2,
    });
    rest.open();
    expect(await untilSaved(cluster, id, 'shard-1.json', 6)).toEqual({
      'shard-0.json': 6,
      'shard-1.json': 6,
    });
    await cluster.ok('DELETE', `/jobs/${id}`);
  });

  it('takes all folders when only rank 0 commits', async () => {
    const id = await cluster.submit(
      ranksJob(
        `
for step in range(1, 5):
    save(f"shard-{RANK}.json", step)
    barrier()
    if RANK == 0:
        commit()
    barrier()
save(f"shard-{RANK}.json", "never committed")
forever()`,
        { checkpoint_mode: 'explicit' },
      ),
    );
    expect(await untilSaved(cluster, id, 'shard-0.json', 4)).toEqual({
      'shard-0.json': 4,
      'shard-1.json': 4,
    });
    await cluster.ok('DELETE', `/jobs/${id}`);
  });

  it('is restored whole to each, with its own version of what both wrote', async () => {
    const id = await cluster.submit(
      ranksJob(`
if EPOCH == 1:
    save("state.json", RANK)
    save("same.json", "same")
    save(f"only/{RANK}.json", RANK)
    os.symlink(os.path.abspath(f"only/{RANK}.json"), "link")
    forever()
assert [load(name) for name in ("state.json", "same.json", "only/0.json", "only/1.json", "link")] == [RANK, "same", 0, 1, RANK]
if RANK == 1:
    save("same.json", "changed by 1 alone")
    os.remove("only/0.json")`),
    );
    await resumeAfter(id, 'only/1.json', 1);
    expect(await savedBy(cluster, id)).toEqual({
      'state.json': 0,
      'same.json': 'changed by 1 alone',
      'only/1.json': 1,
    });
  });

  it('loses a numbered folder when rank 0 deletes it, as with the Trainer', async () => {
    const id = await cluster.submit(
      ranksJob(`
for step in (10, 20, 30):
    save(f"checkpoint-{step}/{'rng_state_1' if RANK else 'model'}.json", step)
    barrier()
    if RANK == 0:
        shutil.rmtree(f"checkpoint-{step - 10}", ignore_errors=True)
    time.sleep(1)
forever()`),
    );
    expect(await untilSaved(cluster, id, 'checkpoint-30/model.json', 30)).toEqual({
      'checkpoint-30/model.json': 30,
      'checkpoint-30/rng_state_1.json': 30,
    });
    await cluster.ok('DELETE', `/jobs/${id}`);
  });

  it.each(['', 'runs/a/'])(
    'also loses those in "%s" that came and went between two looks',
    async (folder) => {
      const id = await cluster.submit(
        ranksJob(
          `
if RANK == 1:
    save("${folder}step_0/best.json", "rank 0 never had this folder")
save("${folder}model-1.json", RANK)
if RANK == 0:
    os.remove("${folder}model-1.json")
for step in range(1, 101):
    save(f"${folder}step_{step}/shard-{RANK}.json", step)
    barrier()
    if RANK == 0 and step > 1:
        shutil.rmtree(f"${folder}step_{step - 1}")`,
          { setup_command: `mkdir -p $OUTPUT_DIR/${folder}` },
        ),
      );
      await cluster.untilJob(id, 'COMPLETED');
      expect(Object.keys(await savedBy(cluster, id)).sort()).toEqual(
        ['model-1.json', 'step_0/best.json', 'step_100/shard-0.json', 'step_100/shard-1.json'].map(
          (path) => folder + path,
        ),
      );
    },
  );

  it.each([0, 1])('follows a save that rank 0 alone renames after %i s', async (seconds) => {
    const id = await cluster.submit(
      ranksJob(`
if EPOCH == 1:
    for step in (10, 20, 30):
        save(f"tmp-checkpoint-{step}/shard-{RANK}.json", step)
        barrier()
        time.sleep(${seconds})
        if RANK == 0:
            os.rename(f"tmp-checkpoint-{step}", f"checkpoint-{step}")
            shutil.rmtree(f"checkpoint-{step - 10}", ignore_errors=True)
        time.sleep(${1 - seconds})
    forever()
assert load(f"checkpoint-30/shard-{RANK}.json") == 30`),
    );
    const { warnings } = await resumeAfter(id, 'checkpoint-30/shard-1.json', 30);
    expect(warnings.join()).not.toContain('renamed');
    expect(await savedBy(cluster, id)).toEqual({
      'checkpoint-30/shard-0.json': 30,
      'checkpoint-30/shard-1.json': 30,
    });
  });

  it('warns of a rename that it cannot follow', async () => {
    const stored = new Gate();
    const id = await cluster.submit(
      ranksJob(`
save(f"checkpoint-10/shard-{RANK}.json", 10)
${stored.wait}
if RANK == 0:
    os.rename("checkpoint-10", "best")`),
    );
    await untilSaved(cluster, id, 'checkpoint-10/shard-1.json', 10);
    stored.open();
    expect((await cluster.untilJob(id, 'COMPLETED')).warnings).toEqual([
      expect.stringMatching(/renamed .checkpoint-10.*rename it on every node/),
    ]);
  });

  it('does not take a numbered folder that lacks what the last had on any member', async () => {
    const [second, rest] = [new Gate(), new Gate()];
    const id = await cluster.submit(
      ranksJob(
        `
for step in (1, 2):
    save(f"step-{step}/shard-{RANK}.json", step)
    if RANK == 1 and step == 2:
        ${rest.wait}
    if RANK == 1:
        save(f"step-{step}/optimizer.json", step)
    ${second.wait}
forever()`,
        { checkpoint_interval_seconds: 1 },
      ),
    );
    await untilSaved(cluster, id, 'step-1/optimizer.json', 1);
    second.open();
    await cluster.untilJob(id, (job) => job.checkpoint_problem?.includes('step-1/optimizer.json'));
    expect(Object.keys(await savedBy(cluster, id))).toHaveLength(3);
    rest.open();
    await untilSaved(cluster, id, 'step-2/optimizer.json', 2);
    await cluster.ok('DELETE', `/jobs/${id}`);
  });

  it('uploads what both found in their folders once, and nothing that was restored', async () => {
    const id = await cluster.submit(
      ranksJob(
        `
if RANK == 1:
    save("state.json", EPOCH)
if EPOCH == 1:
    forever()`,
        {
          setup_command:
            '[ -e $OUTPUT_DIR/data.json ] || printf "%02000000d" 0 | tr 0 " " | sed "s/$/7/" > $OUTPUT_DIR/data.json',
        },
      ),
    );
    await untilSaved(cluster, id, 'state.json', 1);
    const first = (await cluster.job(id)).checkpoint;
    expect(Math.round((first?.uploaded_bytes ?? 0) / 1e6)).toBe(2);
    const { checkpoint } = await resumeAfter(id, 'state.json', 1);
    expect(checkpoint?.uploaded_bytes).toBeLessThan(10_000);
    expect(await savedBy(cluster, id)).toEqual({ 'data.json': 7, 'state.json': 2 });
  });

  it('gives each rank its own version of the job that it resumes from, also after a second attempt', async () => {
    const source = await cluster.submit(ranksJob('save("state.json", RANK)'));
    await cluster.untilJob(source, 'COMPLETED');
    const id = await cluster.submit(
      ranksJob(
        'assert load("state.json") == RANK\nif RANK == 0:\n    save("model.json", 1)\nif EPOCH == 1:\n    forever()',
        {
          resume_from: source,
        },
      ),
    );
    expect((await resumeAfter(id, 'model.json', 1)).attempts).toHaveLength(2);
  });
});
