import { execFileSync } from 'node:child_process';
import { chmodSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { onLinux } from '../../support/abilities.js';
import { SCRIPT_PRELUDE } from '../../support/checkpoint-rig.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { tempFolder } from '../../support/temp-folder.js';
import { PYTHON, SANDBOXES } from '../../support/test-node.js';
import { asOrdinaryUser } from '../../support/worker-machines.js';

describe.runIf(onLinux()).concurrent.each(SANDBOXES)('files that stay in use (sandbox %s)', (sandbox) => {
  let cluster: Cluster;
  beforeAll(async () => {
    cluster = await startCluster({ env: { BATON_PYTHON: PYTHON, BATON_SANDBOX: sandbox, BATON_SLOTS: '3' } });
  });
  afterAll(() => cluster.stop());

  test('a write through a mapping reaches the next checkpoint and the artifact', async ({ expect }) => {
    const id = await cluster.submit({
      checkpoint_mode: 'explicit',
      training_script: `${SCRIPT_PRELUDE}
import mmap
save('features', b'0' * 4096)
with open('features', 'r+b') as file: mapped = mmap.mmap(file.fileno(), 0)
for step in b'12':
    mapped[0] = step
    commit()
mapped[0] = ord('3')`,
    });
    await cluster.untilJob(id, 'COMPLETED');
    expect(String((await cluster.artifact(id)).features).slice(0, 2)).toBe('30');
  });

  test.for(['delete', 'wal'])(
    'an open database with a %s journal is stored as of its last commit',
    async (journal, { expect }) => {
      const id = await cluster.submit(`${SCRIPT_PRELUDE}
import sqlite3
database = sqlite3.connect('study.db')
database.execute('pragma journal_mode = ${journal}')
database.execute('create table trials (n)')
database.execute('insert into trials values (1)')
database.commit()
database.execute('insert into trials values (2)')
save('model.pt', 1)
time.sleep(600)`);
      await cluster.untilJob(id, (job) => job.checkpoint_key);
      const files = await cluster.artifact(id);
      expect(Object.keys(files).sort()).toEqual(['model.pt', 'study.db']);
      expect((await cluster.checkpoints(id))[0]?.warnings).toEqual([]);
      const copy = join(tempFolder(), 'study.db');
      writeFileSync(copy, files['study.db'] ?? '');
      const read = `import sqlite3, sys; print(list(sqlite3.connect(sys.argv[1]).execute('select n from trials')))`;
      expect(execFileSync(PYTHON, ['-c', read, copy], { encoding: 'utf8' })).toBe('[(1,)]\n');
    },
  );
});

const wrapper = asOrdinaryUser();
test.runIf(wrapper)('what the worker may not read is left out with a warning', async () => {
  const env = { BATON_PYTHON: wrapper?.length ? '/usr/bin/python3' : PYTHON };
  const cluster = await startCluster({ serves: 0, workers: 0, env });
  onTestFinished(() => cluster.stop());
  const workDir = tempFolder();
  for (const folder of [workDir, fileURLToPath(cluster.storeUrl)]) chmodSync(folder, 0o777);
  const asUser = { wrapper: wrapper ?? [] };
  await Promise.all([cluster.startWorker({ workDir, ...asUser }), cluster.startServe(asUser)]);
  const id = await cluster.submit(`${SCRIPT_PRELUDE}
for path in ('model.pt', 'key', 'private/a'): save(path, 1)
for path in ('key', 'private'): os.chmod(path, 0)`);
  const { warnings } = await cluster.untilJob(id, 'COMPLETED');
  expect(warnings).toEqual([expect.stringMatching(/not allowed to read "(key|private)" and 1 more/)]);
  expect(Object.keys(await cluster.artifact(id))).toEqual(['model.pt']);
});
