import { existsSync, readdirSync, rmdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, vi } from 'vitest';
import { pause } from '../../../shared/runtime/waiting.js';
import { type Store, StoreAway, StoreRefused } from '../../../shared/storage/store.js';
import { onLinux } from '../../support/abilities.js';
import { directoryStore, Rig, type RigOptions, wrapStore } from '../../support/checkpoint-rig.js';
import { tempFolder } from '../../support/temp-folder.js';
import { until } from '../../support/until.js';

vi.setConfig({ maxConcurrency: 10 });
const { store } = await directoryStore();
const never = new AbortController().signal;

async function ranToEnd(source: string, options?: RigOptions, onStore = store) {
  const rig = await new Rig(onStore, options).run(source);
  await rig.script.untilOutput(/done/);
  return rig;
}

/** A store whose puts fail for as long as `fault.error` is set. */
function failing(error: Error | null) {
  const fault = { error };
  const put: Store['put'] = (...args) => (fault.error ? Promise.reject(fault.error) : store.put(...args));
  return { fault, store: wrapStore(store, { put }) };
}

describe.runIf(onLinux()).concurrent('the end of an attempt', () => {
  it('stores an empty output with one put, and leaves the commit to its caller', async () => {
    const put = vi.fn(store.put.bind(store));
    const rig = await ranToEnd('', {}, wrapStore(store, { put }));
    expect(await rig.complete()).toMatchObject({ files: 0, resumable: true, warnings: [] });
    expect(put).toHaveBeenCalledTimes(1);
    expect(rig.commits).toEqual([]);
  });

  it('keeps what a crash left, but not to resume from', async () => {
    const rig = await ranToEnd(`save('model.pt', 'half')`, { checkpoint_mode: 'explicit' });
    const left = await rig.finish('crashed');
    expect(left).toMatchObject({ resumable: false, new_save: false });
    expect(await rig.filesOf(left)).toEqual({ 'model.pt': 'half' });
  });

  it.each(['crashed', 'terminated'] as const)('stores nothing unchanged or empty when %s', async (how) => {
    const rig = await ranToEnd(`save('model.pt', 1); commit()`);
    expect(await rig.finish(how)).toBeNull();
    expect(rig.checkpointer.savedAnything).toBe(true);
    expect(await (await ranToEnd(`os.mkdir('empty')`)).finish(how)).toBeNull();
  });

  it('takes the save that a stopped script made only if it is whole', async () => {
    const first = `save('step-1/a', 1); save('step-1/b', 1); commit(); save('step-2/a', 2)`;
    const [torn, whole] = await Promise.all([ranToEnd(first), ranToEnd(`${first}; save('step-2/b', 2)`)]);
    expect(await torn.finish('terminated')).toBeNull();
    expect(await whole.finish('terminated')).toMatchObject({ files: 4, resumable: true, new_save: true });
  });

  it.each([true, false])(
    'in explicit mode, believes a stopped script with a commit file: %s',
    async (committed) => {
      const rig = await new Rig(store, { checkpoint_mode: 'explicit' }).prepare();
      writeFileSync(join(rig.outputDir, 'model.pt'), 'x');
      if (committed) writeFileSync(rig.commitFile, '');
      expect((await rig.finish('terminated')) !== null).toBe(committed);
    },
  );

  it('finds a moment between saves for the signal', async () => {
    const rig = await new Rig(store).run(`
wait_for('begin')
with open('model.pt', 'wb') as file:
    print('saving')
    time.sleep(2.5)
    file.write(b'whole')
print('saved')`);
    await rig.checkpointer.untilNotSaving(never);
    rig.release('begin');
    await rig.script.untilOutput(/saving/);
    await rig.checkpointer.untilNotSaving(never);
    expect(rig.script.output).toContain('saved');
    await rig.finish('killed');
  });

  it('on drain, captures the save on disk and then waits for the next', async () => {
    const rig = await ranToEnd(`save('model.pt', 1)`, { checkpoint_mode: 'interval' });
    await rig.checkpointer.untilNotSaving(never);
    const caught = vi.fn();
    const next = rig.checkpointer.captureNextSave(never).then(caught);
    await rig.untilCommit(1);
    expect(caught).not.toHaveBeenCalled();
    writeFileSync(join(rig.outputDir, 'model.pt'), '2');
    await next;
    writeFileSync(join(rig.outputDir, 'model.pt'), 'half');
    expect(await rig.finish('killed')).toBeNull();
    expect(await rig.filesOf(await rig.untilCommit(2))).toEqual({ 'model.pt': '2' });
    expect(readdirSync(rig.spoolDir)).toEqual([]);
  });

  it.each([
    [1, 1],
    [Number.POSITIVE_INFINITY, 0],
  ])('with %s ms left for a newer save, lets %i nearly finished upload commit', async (leftMs, commits) => {
    const [sent, answered] = [new AbortController(), new AbortController()];
    const put: Store['put'] = async (key, body, options) => {
      const stored = await store.put(key, body, options);
      sent.abort();
      await pause(60_000, AbortSignal.any([answered.signal, options?.signal ?? never]));
      options?.signal?.throwIfAborted();
      return stored;
    };
    const rig = await ranToEnd(`save('model.pt', bytes(2 ** 21)); commit()`, {}, wrapStore(store, { put }));
    await until(() => sent.signal.aborted, 'the bytes to be sent');
    await rig.script.kill();
    writeFileSync(join(rig.outputDir, 'model.pt'), Buffer.alloc(2 ** 22));
    const makeWayFor = vi.spyOn(rig.uploads, 'makeWayFor');
    const final = rig.checkpointer.finish('terminated', { leftMs });
    await until(() => makeWayFor.mock.settledResults[0]?.type === 'fulfilled', 'the choice');
    answered.abort();
    expect((await final)?.bytes).toBe(2 ** 22);
    expect(rig.commits).toHaveLength(commits);
  });

  it('lets a script commit on while the store is away, and then catches up', async () => {
    const away = failing(new StoreAway('the store timed out'));
    const rig = await ranToEnd(
      `save('base.pt', 0)\nfor step in range(5): save('model.pt', step); commit()`,
      {},
      away.store,
    );
    await rig.untilProblem(/the store timed out/);
    away.fault.error = null;
    expect(await rig.filesOf(await rig.untilCommit(2))).toEqual({ 'base.pt': '0', 'model.pt': '4' });
    expect(rig.problem).toBeNull();
    await rig.finish('killed');
  });

  it('reports a refused checkpoint, and tries again under a new number', async () => {
    const full = failing(new StoreRefused('the bucket is full'));
    const rig = await ranToEnd(`save('model.pt', 1)`, { checkpoint_interval_seconds: 1 }, full.store);
    await rig.untilProblem(/the bucket is full/);
    expect(rig.lines.join()).toContain('the bucket is full');
    full.fault.error = null;
    expect((await rig.untilCommit(1)).id).not.toMatch(/-1$/);
    await rig.finish('killed');
  });

  it('retries the final checkpoint while the store is away, and fails the job if it refuses', async () => {
    const away = failing(new StoreAway('away'));
    const rig = await ranToEnd(`save('model.pt', os.urandom(2 ** 21))`, {}, away.store);
    const final = rig.complete();
    await rig.untilProblem(/away/);
    away.fault.error = null;
    expect((await rig.filesOf(await final))['model.pt']).toHaveLength(2 ** 21);

    const refused = await ranToEnd('', {}, failing(new StoreRefused('access denied')).store);
    await expect(refused.complete()).rejects.toMatchObject({
      code: 'checkpoint_failed',
      message: expect.stringContaining('access denied'),
    });
  });

  it('gives everything up when its signal aborts', async () => {
    const rig = await ranToEnd(`save('model.pt', 1); commit()`, {}, failing(new StoreAway('away')).store);
    const final = rig.complete();
    rig.controller.abort(new Error('superseded'));
    await expect(final).rejects.toThrow('superseded');
    expect(rig.commits).toEqual([]);
    expect(existsSync(join(rig.spoolDir, '1'))).toBe(false);
  });

  it('warns of a script that saves where it runs', async () => {
    const rig = await ranToEnd(`time.sleep(0.05); save('../runs/model.pt', 1)`);
    expect((await rig.complete()).warnings).toEqual([expect.stringContaining('set output_dir to "runs"')]);
    expect(rig.warnings).toHaveLength(1);
  });

  it('never reads through a link that replaces the output folder', async () => {
    const rig = await new Rig(store).prepare();
    rmdirSync(rig.outputDir);
    symlinkSync(tempFolder({ private: 'x' }), rig.outputDir);
    await expect(rig.complete()).rejects.toThrow(/symbolic link/);
  });

  it('takes a removed output folder for an empty one', async () => {
    const rig = await new Rig(store).prepare();
    rmdirSync(rig.outputDir);
    expect((await rig.complete()).files).toBe(0);
  });
});
