// "baton tensorboard" with the real TensorBoard, on files that torch's SummaryWriter writes.
import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { SCRIPT_PRELUDE } from '../support/checkpoint-rig.js';
import { startCluster } from '../support/cluster.js';
import { Gate } from '../support/scripts.js';
import type { TestProcess } from '../support/test-process.js';
import { until } from '../support/until.js';
import { frameworksPython, QUIET_CPU } from './python.js';

async function shownBy(cli: TestProcess): Promise<{ url: string; logdir: string }> {
  await cli.until(() => cli.stdout.endsWith('}\n'), 'its address');
  return JSON.parse(cli.stdout);
}

/** The values of "loss" in each run. */
async function lossesAt(url: string): Promise<Record<string, number[]>> {
  const get = async (path: string) => (await fetch(`${url}data/plugin/scalars/${path}`)).json();
  const valuesOf = async (run: string) =>
    (await get(`scalars?tag=loss&run=${encodeURIComponent(run)}`)).map(([, , value]) => value);
  const runs = Object.keys(await get('tags'));
  return Object.fromEntries(await Promise.all(runs.map(async (run) => [run, await valuesOf(run)])));
}

test('both of its loaders follow a running job across a restart of the head and a resume', async () => {
  const python = await frameworksPython();
  const cluster = await startCluster({ env: { BATON_PYTHON: python, BATON_LOG_REFRESH_SECONDS: '0.2' } });
  onTestFinished(() => cluster.stop());
  const more = new Gate();
  const id = await cluster.submit({
    name: 'lr 0.1',
    group: 'sweep',
    env: QUIET_CPU,
    checkpoint_mode: 'explicit',
    training_script: `${SCRIPT_PRELUDE}
from torch.utils.tensorboard import SummaryWriter
writer = SummaryWriter()
def log(step, loss):
    writer.add_scalar('loss', loss, step)
    writer.flush()
if os.path.exists('model.pt'):
    log(3, 30)
else:
    log(1, 1)
    ${more.wait}
    log(2, 2); save('model.pt', 2); commit(); log(3, 3); log(4, 4)
time.sleep(600)`,
  });
  const env = { PATH: `${dirname(python)}:${process.env.PATH}` };
  const start = (which: string[], isFast: boolean) =>
    cluster.spawn(
      [
        'tensorboard',
        ...which,
        '--port',
        '0',
        '--json',
        '--',
        '--reload_interval=1',
        `--load_fast=${isFast}`,
      ],
      { env },
    );
  const clis = [start([id], true), start(['--group', 'sweep'], false)];
  const boards = await Promise.all(clis.map(shownBy));
  async function untilShown(losses: number[]): Promise<void> {
    for (const { url } of boards) {
      let shown = '';
      const read = async () => {
        shown = JSON.stringify(await lossesAt(url));
        return shown === JSON.stringify({ 'lr 0.1': losses });
      };
      await until(read, () => `${losses} at ${url}, not ${shown}`, 180_000);
    }
  }
  expect(boards.map(({ url }) => new URL(url).hostname)).toEqual(['127.0.0.1', '127.0.0.1']);
  await untilShown([1]);

  const [head] = cluster.serveProcesses;
  await head.kill();
  for (const cli of clis) await cli.untilOutput(/Retrying/);
  await head.restart();
  more.open();
  await untilShown([1, 2, 3, 4]);

  await cluster.worker('w1').restart();
  await untilShown([1, 2, 30]);

  for (const cli of clis) cli.signal('SIGINT');
  for (const cli of clis) expect(await cli.exited).toMatchObject({ code: 0 });
  for (const { url, logdir } of boards) {
    expect(existsSync(dirname(logdir))).toBe(false);
    await expect(fetch(url)).rejects.toThrow();
  }
});
