import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, vi } from 'vitest';
import { onLinux } from '../../support/abilities.js';
import { directoryStore, Rig } from '../../support/checkpoint-rig.js';
import { until } from '../../support/until.js';

vi.setConfig({ maxConcurrency: 12 });
const { store } = await directoryStore();
// The interval bounds the rest that a slow upload earns on a busy machine.
const run = (source: string, checkpoint_interval_seconds = 10) =>
  new Rig(store, { checkpoint_interval_seconds }).run(source);

const WHOLE = `
import io, json, pickle, zipfile
def zipped(step):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, 'w') as archive: archive.writestr('data', str(step) * 1000)
    return buffer.getvalue()
def pickled(step): return pickle.dumps(str(step) * 1000)
def as_json(step): return json.dumps([step] * 1000).encode()
`;

describe.runIf(onLinux()).concurrent('what the files show', () => {
  it.each(['zipped', 'pickled', 'as_json'])(
    'a closed file that is cut short is waited for, and named (%s)',
    async (encode) => {
      const rig = await run(
        `${WHOLE}
save('state', ${encode}(1)); commit()
save('state', ${encode}(2)[:500])
wait_for('mend')
save('state', ${encode}(3))`,
        1,
      );
      await rig.untilCommit(1);
      await rig.untilProblem(/"state" is cut short/);
      expect(rig.commits).toHaveLength(1);
      rig.release('mend');
      expect((await rig.untilCommit(2)).bytes).toBe(rig.commits[0]?.bytes);
      await rig.finish('killed');
    },
  );

  it('a file that only begins like JSON holds nothing up', async () => {
    const rig = await run(`save('state', '[section]\\nstep = 1')`);
    expect((await rig.untilCommit(1)).warnings).toEqual([]);
    await rig.finish('killed');
  });

  it('a file that is left cut short gives way to later saves, and keeps its last whole copy', async () => {
    const rig = await run(`${WHOLE}
save('best.pt', zipped(1)); commit()
save('best.pt', zipped(2)[:500])
for step in range(1000): save('last.pt', zipped(step)); time.sleep(0.5)`);
    const later = await rig.untilCommit(2);
    const [before, after] = [await rig.filesOf(await rig.untilCommit(1)), await rig.filesOf(later)];
    expect(after).toEqual({ 'best.pt': before['best.pt'], 'last.pt': expect.any(String) });
    expect(later.warnings).toEqual([expect.stringMatching(/"best.pt" is cut short.*last whole copy/)]);
    await rig.finish('killed');
  });

  it('a commit that catches the metrics half written takes their last whole copy', async () => {
    const rig = await run(`
save('metrics.json', '[1]'); save('model.pt', 1); commit(); wait_for('next')
save('model.pt', 2)
metrics = open('metrics.json', 'wb', buffering=0); metrics.write(b'[1,')
commit()`);
    await rig.untilCommit(1);
    rig.release('next');
    expect(await rig.filesOf(await rig.untilCommit(2))).toEqual({ 'metrics.json': '[1]', 'model.pt': '2' });
    await rig.finish('killed');
  });

  it('metrics that are rewritten during the very commit that shows them to be progress are not stored cut', async () => {
    const rig = await run(`
save('model.pt', 1); time.sleep(0.05); save('metrics.json', '[1]'); commit()
wait_for('next'); save('model.pt', 2); commit()`);
    await rig.untilCommit(1);
    const report = (text: string) => writeFileSync(join(rig.outputDir, 'metrics.json'), text);
    const unsentAmong = rig.uploads.unsentAmong.bind(rig.uploads);
    const betweenLookAndCopy = vi.spyOn(rig.uploads, 'unsentAmong').mockImplementationOnce((listing) => {
      report('[1, 2, 3]');
      return unsentAmong(listing);
    });
    report('[1, 2]');
    writeFileSync(rig.commitFile, '');
    await until(() => betweenLookAndCopy.mock.calls.length > 0 && !existsSync(rig.commitFile), 'an answer');
    rig.release('next');
    const filesOfAll = () => Promise.all(rig.commits.map((commit) => rig.filesOf(commit)));
    await until(async () => (await filesOfAll()).at(-1)?.['model.pt'] === '2', 'the second save');
    for (const files of await filesOfAll()) expect(['[1]', '[1, 2, 3]']).toContain(files['metrics.json']);
    await rig.finish('killed');
  });

  it.each([0.1, 1])('metrics rewritten every %s s neither hold up nor end a save', async (every) => {
    const rig = await run(`
import json, threading
def report():
    while True:
        with open('metrics.json', 'w') as file: json.dump({'losses': [time.time()] * 2000}, file)
        time.sleep(${every})
threading.Thread(target=report, daemon=True).start()
for step in range(1000):
    save('model.pt', step); time.sleep(1.2)
    save('optim.pt', step); time.sleep(3)`);
    await until(() => rig.commits.length >= 2 && rig.commits.at(-1)?.files === 3, 'two checkpoints');
    await rig.finish('killed');
    for (const commit of rig.commits) {
      const { 'metrics.json': metrics, ...save } = await rig.filesOf(commit);
      expect(save).toEqual({ 'model.pt': expect.any(String), 'optim.pt': save['model.pt'] });
      // A busy machine may catch it being rewritten at every try, before there is a last copy to keep.
      if (metrics === undefined) expect(commit.warnings.join()).toMatch(/"metrics.json".*left out/);
      else expect(JSON.parse(metrics).losses).toHaveLength(2000);
    }
  });

  it.each(['epoch=#-step=#00.ckpt', 'round-#'])('a folder named %s must have all its files', async (name) => {
    const rig = await run(`
def part(step, file): save('${name}'.replace('#', str(step)) + '/' + file, step)
part(1, 'model.pt'); part(1, 'optim.pt'); commit()
part(2, 'model.pt'); time.sleep(3.5); part(2, 'optim.pt')`);
    expect((await rig.untilCommit(2)).files).toBe(4);
    await rig.finish('killed');
  });
});
