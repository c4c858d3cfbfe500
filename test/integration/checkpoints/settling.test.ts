import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, vi } from 'vitest';
import { onLinux } from '../../support/abilities.js';
import { directoryStore, Rig, type RigOptions, wrapStore } from '../../support/checkpoint-rig.js';
import { until } from '../../support/until.js';

// These mostly wait for outputs to settle, so they wait together.
vi.setConfig({ maxConcurrency: 10 });
const { store } = await directoryStore();
const run = (source: string, options?: RigOptions) => new Rig(store, options).run(source);

async function everyCommit(rig: Rig, atLeast: number) {
  await rig.untilCommit(atLeast);
  await rig.finish('killed');
  return Promise.all(rig.commits.map((commit) => rig.filesOf(commit)));
}

describe.runIf(onLinux()).concurrent('when a capture is taken', () => {
  it('holds a file that is slowly rewritten wholly old or wholly new', async () => {
    const rig = await run(`
for step in range(1, 250):
    with open('last.pt', 'wb', buffering=0) as file:
        for piece in range(3):
            file.write(bytes([step]) * 1000)
            time.sleep(2.3 if (step, piece) == (1, 1) else 0.15)
    time.sleep(0.3)`);
    for (const { 'last.pt': saved = '' } of await everyCommit(rig, 3)) {
      expect(saved).toBe(saved.charAt(0).repeat(3000));
    }
  });

  it.each([2.6, 1])('never takes a file without its partner, with saves %s s apart', async (gap) => {
    const rig = await run(`
for step in range(1000):
    save('model.pt', step)
    time.sleep(0.3)
    save('optim.pt', step)
    time.sleep(${gap})`);
    for (const files of await everyCommit(rig, 3)) expect(files['optim.pt']).toBe(files['model.pt']);
  });

  it('does not take the shards of one long save for frequent saves', async () => {
    const rig = await run(`
for shard in range(1, 9):
    save(f'model-{shard}-of-8.safetensors', shard)
    time.sleep(0.4)`);
    expect((await rig.untilCommit(1)).files).toBe(8);
    await rig.finish('killed');
  });

  it('waits for a numbered folder to have all its files, and says so', async () => {
    const rig = await run(
      `
for name in 'abc': save(f'checkpoint-10/{name}', 10)
wait_for('next')
shutil.rmtree('checkpoint-10')
save('checkpoint-20/a', 20)
wait_for('rest')
for name in 'bc': save(f'checkpoint-20/{name}', 20)`,
      { checkpoint_interval_seconds: 1 },
    );
    await rig.untilCommit(1);
    rig.release('next');
    await rig.untilProblem(/"checkpoint-20" looks unfinished/);
    expect(rig.commits).toHaveLength(1);
    rig.release('rest');
    expect((await rig.untilCommit(2)).files).toBe(3);
    expect(rig.problem).toBeNull();
    await rig.finish('killed');
  });

  it('takes a whole folder although the next one is already begun', async () => {
    const rig = await run(`
for name in 'abc': save(f'checkpoint-10/{name}', 10)
save('checkpoint-20/a', 20)`);
    const [files = {}] = await everyCommit(rig, 1);
    expect(Object.keys(files).sort()).toEqual(['checkpoint-10/a', 'checkpoint-10/b', 'checkpoint-10/c']);
  });

  it('keeps advancing when saves rotate faster than they upload', async () => {
    const slow = wrapStore(store, { put: (...args) => sleep(300).then(() => store.put(...args)) });
    const rig = await new Rig(slow, { checkpoint_interval_seconds: 0.5 }).run(`
for step in range(1, 10000):
    for name in 'ab': save(f'step-{step}/{name}', step)
    shutil.rmtree(f'step-{step - 1}', ignore_errors=True)
    time.sleep(0.25)`);
    const steps = (await everyCommit(rig, 4)).map((files) => {
      const step = Math.max(...Object.values(files).map(Number));
      expect(files).toMatchObject({ [`step-${step}/a`]: `${step}`, [`step-${step}/b`]: `${step}` });
      return step;
    });
    expect(steps).toEqual([...new Set(steps)].sort((a, b) => a - b));
  });

  it('is neither blocked nor triggered by logs, and takes them at the interval', async () => {
    const rig = await run(
      `
logs = [open('history.dat', 'a'), open('metrics.csv', 'w'), open('events.out.tfevents.1', 'w')]
save('model.pt', 1)
while True:
    for log in logs: print('line', file=log, flush=True)
    time.sleep(0.02)`,
      { checkpoint_interval_seconds: 3 },
    );
    const first = await rig.untilCommit(1);
    const firstAt = performance.now();
    const second = await rig.untilCommit(2);
    expect(performance.now() - firstAt).toBeGreaterThan(1000);
    expect([first.new_save, second.new_save]).toEqual([true, false]);
    expect(second.bytes).toBeGreaterThan(first.bytes);
    expect((await rig.filesOf(second))['metrics.csv']).toMatch(/^(line\n)+(line)?$/);
    await rig.finish('killed');
  });

  it('takes a text file that grew for a save again once it is rewritten', async () => {
    const rig = await run(`
save('model.pt', 1)
for lines in (1, 2): save('best.txt', 'old\\n' * lines); time.sleep(0.8)
wait_for('rewrite')
save('best.txt', 'new\\n' * 2)`);
    await rig.untilCommit(1);
    rig.release('rewrite');
    expect((await rig.filesOf(await rig.untilCommit(2)))['best.txt']).toBe('new\nnew\n');
    await rig.finish('killed');
  });

  it('waits for a file that has been emptied, although nothing has it open yet', async () => {
    const rig = await run(`
save('last.pt', 'old'); commit()
os.truncate('last.pt', 0)
time.sleep(3)
save('last.pt', 'new')`);
    expect(await everyCommit(rig, 2)).toEqual([{ 'last.pt': 'old' }, { 'last.pt': 'new' }]);
  });

  it('stops waiting for a file that stays open, and names it', async () => {
    const rig = await run(
      `
shelf = open('replay.h5', 'wb', buffering=0)
shelf.write(bytes(100))
save('model.pt', 1)`,
      { checkpoint_interval_seconds: 1 },
    );
    await rig.untilProblem(/"replay.h5" is open for writing/);
    expect((await rig.untilCommit(1)).warnings).toEqual([expect.stringContaining('"replay.h5" stays open')]);
    await rig.finish('killed');
  });

  it('in interval mode, takes no checkpoint sooner', async () => {
    const startedAt = performance.now();
    const rig = await run(`save('model.pt', 1)`, {
      checkpoint_mode: 'interval',
      checkpoint_interval_seconds: 4,
    });
    await rig.untilCommit(1);
    expect(performance.now() - startedAt).toBeGreaterThan(4000);
    await rig.finish('killed');
  });

  it('in explicit mode, takes exactly what was committed', async () => {
    const rig = await run(
      `
for step in range(1, 6):
    for name in ('model.pt', 'optim.pt'): save(name, step)
    commit()
commit()
save('model.pt', 'half')`,
      { checkpoint_mode: 'explicit', checkpoint_interval_seconds: 1 },
    );
    await rig.untilProblem(/has not created BATON_COMMIT_FILE/);
    const saves = await everyCommit(rig, 1);
    for (const files of saves) expect(files['model.pt']).toBe(files['optim.pt']);
    expect(saves.at(-1)).toEqual({ 'model.pt': '5', 'optim.pt': '5' });
  });

  it('does not believe a commit file that the script has written past', async () => {
    const rig = await run(
      `
save('model.pt', 1)
open(os.environ['BATON_COMMIT_FILE'], 'w').close()
while True: save('model.pt', 'half')`,
      { checkpoint_mode: 'explicit' },
    );
    await rig.untilProblem(/"model.pt" changed after BATON_COMMIT_FILE/);
    await rig.finish('killed');
    expect(rig.commits).toEqual([]);
    expect(existsSync(rig.commitFile)).toBe(false);
  });

  it('drops a copy if a file changed between the listing and the copy', async () => {
    const rig = await new Rig(store, { checkpoint_mode: 'explicit' }).prepare();
    const save = (name: string, step: string) => writeFileSync(join(rig.outputDir, name), step);
    for (const name of ['model.pt', 'optim.pt']) save(name, '1');
    writeFileSync(rig.commitFile, '');
    // Open files are asked for right after each listing.
    rig.checkpointer.watch({
      async filesOpenForWriting() {
        save('model.pt', '2');
        return [];
      },
    });
    await until(() => !existsSync(rig.commitFile), 'an answer to the commit file');
    await rig.finish('killed');
    expect(rig.commits).toEqual([]);
  });

  it('says when there are too many files, and fails a final checkpoint for it', async () => {
    const rig = await run(`for n in range(5): save(f'file{n}', n)`, { maxCheckpointFiles: 4 });
    await rig.untilProblem(/more than 4 files.*checkpoint_exclude/);
    await expect(rig.complete()).rejects.toMatchObject({ code: 'checkpoint_failed' });
  });

  it('says when a copy would not fit on the disk, and carries on', async () => {
    const rig = await run(
      `
with open('sparse.pt', 'wb') as file: file.truncate(2 * shutil.disk_usage('.').total)
wait_for('shrink')
save('sparse.pt', 'small')`,
      { checkpoint_interval_seconds: 1 },
    );
    await rig.untilProblem(/no room for a copy/);
    rig.release('shrink');
    expect((await rig.untilCommit(1)).bytes).toBe(5);
    await rig.finish('killed');
  });
});

// On its own: its files would take up the threads that the others need to copy a save between two.
it.runIf(onLinux())('notices a save in a large folder between full listings', async () => {
  // The interval bounds the rest that the first upload earns on a slow disk.
  const rig = await run(
    `
for n in range(3000): save(f'data/{n % 30}/{n}', n)
wait_for('save')
save('model.pt', 1)`,
    { checkpoint_interval_seconds: 10 },
  );
  await rig.untilCommit(1);
  rig.release('save');
  expect((await rig.untilCommit(2)).files).toBe(3001);
  await rig.finish('killed');
});
