import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { onLinux } from '../../support/abilities.js';
import { SCRIPT_PRELUDE } from '../../support/checkpoint-rig.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { WAIT_FOR_SIGNAL } from '../../support/python.js';
import { tempFolder } from '../../support/temp-folder.js';
import { PYTHON } from '../../support/test-node.js';

/** Commits a first save of two files. A later attempt prints what it was given, and fails unless the two agree. */
const FIRST_SAVE = `${SCRIPT_PRELUDE}
def weights(step): return str(step) * 1000
if os.environ.get('BATON_RESUMED'):
    model, optim = open('model.pt').read(), open('optim.pt').read()
    print('given', model[:1], len(model), optim[:1], len(optim))
    sys.exit(model != optim)
save('model.pt', weights(1)); time.sleep(0.05); save('optim.pt', weights(1)); commit()
def handle(handler): signal.signal(signal.SIGTERM, handler)
def train(): print('training'); ${WAIT_FOR_SIGNAL}
`;

const RANK = `
import os, signal, subprocess, sys, time
loader = subprocess.Popen(['cat'], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
def on_sigterm(*_):
    open(sys.argv[1], 'wb').write(loader.communicate(b'2' * 1000)[0])
    sys.exit()
signal.signal(signal.SIGTERM, on_sigterm)
print(flush=True)
${WAIT_FOR_SIGNAL}`;

const SCRIPTS = {
  signalInMidSave: `
handle(lambda *_: sys.exit(0))
save('model.pt', weights(2))
with open('optim.pt', 'w') as file:
    file.write(weights(2)[:500])
    train()`,
  handlerFailsBetweenFiles: `
def handler(*_): save('model.pt', weights(2)); raise OSError('disk quota')
handle(handler); train()`,
  handlerSavesThenFails: `
def handler(*_): save('model.pt', weights(2)); save('optim.pt', weights(2)); sys.exit(143)
handle(handler); train()`,
  handlerSavesNonsense: `
def handler(*_): save('model.pt', weights(2)); save('optim.pt', weights(0)); sys.exit(1)
handle(handler); train()`,
  launcher: `
import subprocess
ranks = [
    subprocess.Popen([sys.executable, '-c', '''${RANK}''', path], env={**os.environ, 'LOCAL_RANK': str(rank)},
                     start_new_session=True, stdout=subprocess.PIPE)
    for rank, path in enumerate(['model.pt', 'optim.pt'])]
handle(lambda *_: [os.killpg(rank.pid, signal.SIGKILL) for rank in ranks])
for rank in ranks: rank.stdout.readline()
print('training')
for rank in ranks: rank.wait()`,
};

describe.runIf(onLinux())('after a drain', () => {
  let cluster: Cluster;
  const ids: Record<string, string> = {};
  beforeAll(async () => {
    cluster = await startCluster({
      env: { BATON_SLOTS: '6', BATON_DRAIN_SECONDS: '14' },
    });
    for (const [name, script] of Object.entries(SCRIPTS))
      ids[name] = await cluster.submit({ training_script: FIRST_SAVE + script, keep_checkpoints: 1 });
    ids.lacksModule = await cluster.submit(
      `import os\nif os.environ.get('BATON_RESUMED'): import only_on_w1${FIRST_SAVE}handle(lambda *_: sys.exit()); train()`,
    );
    for (const id of Object.values(ids)) await cluster.untilLog(id, 'training\n');
    await cluster.worker('w1').terminate();
    const otherPython = join(tempFolder(), 'python');
    symlinkSync(PYTHON, otherPython);
    await cluster.startWorker({ env: { BATON_PYTHON: otherPython } });
  });
  afterAll(() => cluster.stop());

  async function givenTo(name: keyof typeof SCRIPTS) {
    const { attempts } = await cluster.untilJob(ids[name] ?? '', 'COMPLETED');
    const log = await cluster.logs(ids[name] ?? '');
    return { given: [...log.matchAll(/given (.*)/g)].map(([, what]) => what), log, attempts };
  }

  test.each(['signalInMidSave', 'handlerFailsBetweenFiles'] as const)(
    'half a save is not resumed from (%s)',
    async (name) => {
      const { given, log } = await givenTo(name);
      expect(given).toEqual(['1 1000 1 1000']);
      expect(log).toContain("The script's last save is not kept");
    },
  );

  test('a whole save is resumed from, although its handler exited with an error', async () => {
    expect((await givenTo('handlerSavesThenFails')).given).toEqual(['2 1000 2 1000']);
  });

  test('a save in doubt that the script fails on gives way to the one before', async () => {
    const { given, attempts } = await givenTo('handlerSavesNonsense');
    expect(given).toEqual(['2 1000 0 1000', '1 1000 1 1000']);
    expect(attempts.map(({ outcome }) => outcome)).toEqual(['drained', 'released', 'completed']);
  });

  test("a launcher's ranks have saved, with their loaders alive", async () => {
    expect((await givenTo('launcher')).given).toEqual(['2 1000 2 1000']);
  });

  test('a missing module is blamed on the other interpreter, not on the checkpoint', async () => {
    const { error } = await cluster.untilJob(ids.lacksModule ?? '', 'FAILED');
    expect(error).toMatch(/interpreter differs.* on w2, and before that Python \d.* on w1/);
    expect(error).not.toContain('checkpoint');
  });
});
