import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import {
  chmodSync,
  linkSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, it, vi } from 'vitest';
import { reservePort } from '../../infra/local/ports.js';
import { Baton } from '../../shared/client/baton.js';
import { ApiError, JobError, Unreachable, WaitTimeout } from '../../shared/client/errors.js';
import type { Progress } from '../../shared/client/progress.js';
import { type Cluster, startCluster } from '../support/cluster.js';
import { Gate } from '../support/scripts.js';
import { startProxy, type TcpProxy } from '../support/tcp-proxy.js';
import { tempFolder } from '../support/temp-folder.js';
import { until } from '../support/until.js';

const PRELUDE = `import json, os
config = json.loads(os.environ['TRAINING_CONFIG'])
def answer(value): json.dump(value, open(os.environ['OUTPUT_DIR'] + '/result.json', 'w'))
`;
const script = (body: string) => ({ training_script: PRELUDE + body });
const NEVER_RUNS = { training_script: 'pass', worker_labels: { kind: 'none' } };

let cluster: Cluster;
let proxy: TcpProxy;
let baton: Baton;

beforeAll(async () => {
  cluster = await startCluster({ env: { BATON_SLOTS: '3', BATON_ORPHAN_SECONDS: '3' } });
  proxy = await startProxy(cluster.serveProcesses[0]?.port as number);
  baton = new Baton({ url: proxy.via(cluster.url) });
});
afterEach(() => proxy.heal());
afterAll(() => Promise.all([proxy.stop(), cluster.stop()]));

describe('jobs', () => {
  it('maps over configs, and gives each result in order', async () => {
    const request = {
      ...script('answer(config["base"] + config["n"] ** 2)'),
      training_config_json: { base: 100 },
      group: 'a/b ü',
    };
    const jobs = await baton.map<number>(request, [{ n: 1 }, { n: 2 }, { n: 3 }]);
    expect(await Promise.all(jobs.map((job) => job.result()))).toEqual([101, 104, 109]);
    expect(await baton.group('a/b ü').wait()).toMatchObject({ ended: true, counts: { COMPLETED: 3 } });
  });

  it("throws the job's error in place of a result", async () => {
    const job = await baton.submit(script('raise ValueError("diverged")'));
    const error = await job.result().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(JobError);
    expect(error).toMatchObject({
      message: expect.stringContaining('ValueError: diverged'),
      job: { error_code: 'script_failed' },
    });
  });

  it('leaves the job running when a wait times out, even in an outage', async () => {
    const gate = new Gate();
    const job = await baton.submit(script(`${gate.wait}\nanswer(7)`));
    await expect(job.result({ timeoutSeconds: 0.1 })).rejects.toThrow(WaitTimeout);
    proxy.stall();
    await expect(job.result({ timeoutSeconds: 0 })).rejects.toThrow(WaitTimeout);
    await proxy.heal();
    gate.open();
    expect(await job.result()).toBe(7);
  });

  it.each(['.', '..'])('reaches a group that is named %s', async (group) => {
    const job = await baton.submit({ ...NEVER_RUNS, group });
    expect((await baton.group(group).runs()).runs).toMatchObject([{ job_id: job.id }]);
    await baton.group(group).cancel();
    expect(await baton.group(group).wait()).toMatchObject({ name: group, counts: { CANCELLED: 1 } });
  });

  it('lists beyond one page, and cancels a group', async () => {
    const jobs = await baton.submitAll(Array(230).fill({ ...NEVER_RUNS, group: 'many' }));
    expect((await baton.jobs({ group: 'many' })).map(({ job_id }) => job_id).reverse()).toEqual(
      jobs.map(({ id }) => id),
    );
    await baton.group('many').cancel();
    expect((await baton.group('many').wait()).counts.CANCELLED).toBe(230);
  });

  it('passes a refusal on at once', async () => {
    const error = await baton.submit({ training_script: 'pass', gpus: -1 }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ApiError);
    expect(error).toMatchObject({ status: 400, message: expect.stringContaining('gpus') });
  });

  it('gives up on an address where Baton has never answered', async () => {
    const nowhere = new Baton({
      url: `http://127.0.0.1:${(await reservePort()).port}`,
      firstContactSeconds: 0.1,
    });
    await expect(nowhere.job('a').wait()).rejects.toThrow(Unreachable);
  });
});

describe('outages', () => {
  it.each([
    ['one job', async (group: string) => [await baton.submit({ ...NEVER_RUNS, group })]],
    ['a batch', (group: string) => baton.submitAll([{ ...NEVER_RUNS, group }])],
  ])('submits %s once though the answer is lost', async (group, submit) => {
    const direct = new Baton({ url: cluster.url });
    proxy.stallReplies();
    const submitted = submit(group);
    await until(async () => (await direct.jobs({ group })).length, 'the first try to take effect');
    proxy.cut();
    await proxy.heal();
    const ids = (await submitted).map(({ id }) => id);
    expect((await direct.jobs({ group })).map(({ job_id }) => job_id)).toEqual(ids);
  });

  it('counts a cancel whose answer was lost as done', async () => {
    const job = await baton.submit(NEVER_RUNS);
    proxy.stallReplies();
    const cancelled = job.cancel();
    await cluster.untilJob(job.id, 'CANCELLED');
    proxy.cut();
    await proxy.heal();
    await cancelled;
    await expect(job.cancel()).rejects.toMatchObject({ status: 409 });
  });

  it('follows a log and awaits a result through a restart of the control plane', async () => {
    const gate = new Gate();
    const job = await baton.submit(
      script(`for i in range(500): print(i)\n${gate.wait}\nfor i in range(500, 1000): print(i)\nanswer("é")`),
    );
    const result = job.result();
    const seen: string[] = [];
    for await (const { source, text } of job.logs()) {
      if (source === 'stdout') seen.push(text);
      if (text !== '250') continue;
      await cluster.serveProcesses.at(-1)?.kill();
      gate.open();
      void cluster.serveProcesses.at(-1)?.restart();
    }
    expect(seen).toEqual(Array.from({ length: 1000 }, (_, index) => String(index)));
    expect(await result).toBe('é');
  });
});

describe('files', () => {
  it('sends a project once, until its content changes', async () => {
    const folder = tempFolder({ 'run.sh': '#!/bin/sh\ncat @data/a @data/b link\n', '@data/a': 'x' });
    chmodSync(join(folder, 'run.sh'), 0o755);
    linkSync(join(folder, '@data/a'), join(folder, '@data/b'));
    symlinkSync('@data/a', join(folder, 'link'));
    const upload = async () => {
      const steps = new Set<string>();
      const ref = await baton.uploadProject(folder, { onProgress: ({ step }) => steps.add(step) });
      return { ref, sent: steps.has('uploading') };
    };
    const first = await upload();
    expect(first.sent).toBe(true);
    utimesSync(join(folder, 'run.sh'), 1000, 1000);
    expect(await upload()).toEqual({ ref: first.ref, sent: false });
    writeFileSync(join(folder, '@data/a'), 'y');
    const changed = await upload();
    expect(changed.sent).toBe(true);
    const job = await baton.submit({ code_ref: changed.ref, command: ['./run.sh'] });
    await job.result();
    expect(await cluster.logs(job.id)).toContain('yyy');
  });

  it('sends a dataset and fetches an output whole, though both transfers are cut', async () => {
    const bytes = randomBytes(24 * 2 ** 20);
    const data = tempFolder();
    symlinkSync(join(tempFolder({ blob: bytes }), 'blob'), join(data, 'weights.bin'));
    const cutOnce = (wanted: Progress['step']) => {
      const cut = vi.fn(proxy.cut);
      return {
        cut,
        onProgress: ({ step }: Progress) => void (step === wanted && cut.mock.calls.length === 0 && cut()),
      };
    };
    const [up, down] = [cutOnce('uploading'), cutOnce('downloading')];
    const job = await baton.submit({
      ...script(
        'import shutil; shutil.copy(os.environ["DATASET_PATH"] + "/weights.bin", os.environ["OUTPUT_DIR"])',
      ),
      dataset_type: 'object_store',
      dataset_ref: await baton.uploadInput(data, up),
    });
    await job.result();
    const parent = tempFolder();
    await job.download(join(parent, 'out'), down);
    expect([up.cut.mock.calls.length, down.cut.mock.calls.length]).toEqual([1, 1]);
    expect(readFileSync(join(parent, 'out/weights.bin')).equals(bytes)).toBe(true);
    expect(readdirSync(parent)).toEqual(['out']);
  });

  it('downloads over existing files only when told to, and saves archives', async () => {
    const job = await baton.submit(
      script('answer(1); open(os.environ["OUTPUT_DIR"] + "/zeros", "wb").write(bytes(8 << 20))'),
    );
    await job.result();
    const folder = tempFolder({ 'result.json': 'mine', 'notes.txt': 'kept' });
    await expect(job.download(folder)).rejects.toThrow(/not empty/);
    expect(readFileSync(join(folder, 'result.json'), 'utf8')).toBe('mine');
    await job.download(folder, { overwrite: true });
    expect(readdirSync(folder).sort()).toEqual(['notes.txt', 'result.json', 'zeros']);
    expect(statSync(join(folder, 'zeros')).size).toBe(8 << 20);
    await job.download(join(folder, 'all.zip'));
    expect(readFileSync(join(folder, 'all.zip')).subarray(0, 2).toString()).toBe('PK');
    await job.download(join(folder, 'all.tar.gz'));
    expect(
      execFileSync('tar', ['-xOzf', join(folder, 'all.tar.gz'), 'result.json'], { encoding: 'utf8' }),
    ).toBe('1');
  });
});

describe('drivers', () => {
  /** A running job, one that waits for it, and one that waits for that. */
  async function startChain(group: string, gate: Gate) {
    const driver = await baton.driver({ group });
    const first = await driver.submit(script(`${gate.wait}\nanswer(1)`));
    const second = await driver.submit({ ...script('answer(2)'), depends_on: [first.id] });
    const third = await driver.submit({ ...script('answer(3)'), depends_on: [second.id] });
    return { driver, first, second, third, ids: [first.id, second.id, third.id] };
  }

  it('on leaving cancels what has not started; on return finds its jobs and runs only what is missing', async () => {
    const gate = new Gate();
    const before = await startChain('returns', gate);
    await cluster.untilJob(before.first.id, 'RUNNING');
    await before.driver.leave();
    await cluster.untilJob(before.second.id, 'CANCELLED');
    await cluster.untilJob(before.third.id);
    gate.open();
    await cluster.untilJob(before.first.id, 'COMPLETED');

    const after = await startChain('returns', gate);
    expect(after.ids).toEqual(before.ids);
    expect(await after.third.result()).toBe(3);
    expect((await baton.jobs({ group: 'returns' })).map(({ attempts }) => attempts.length)).toEqual([
      1, 1, 1,
    ]);
    await after.driver.leave();
  });

  it('takes its jobs back when its lease lapsed while it was cut off', async () => {
    const gate = new Gate();
    const { driver, first, second, third } = await startChain('cut-off', gate);
    await cluster.untilJob(first.id, 'RUNNING');
    const result = third.result();
    proxy.refuse();
    await cluster.untilJob(second.id, 'CANCELLED');
    await proxy.heal();
    gate.open();
    expect(await result).toBe(3);
    await driver.leave();
  });

  it('lets a cancel by a person stand', async () => {
    const driver = await baton.driver();
    const job = await driver.submit(NEVER_RUNS);
    await cluster.ok('DELETE', `/jobs/${job.id}`);
    await expect(job.result()).rejects.toThrow(/cancelled/);
    await driver.leave();
  });

  it("makes two jobs of a repeated config, and never hands out another driver's", async () => {
    const [one, other] = await Promise.all([baton.driver(), baton.driver()]);
    const configs = [{ seed: 1 }, { seed: 1 }];
    const jobs = [...(await one.map(NEVER_RUNS, configs)), ...(await other.map(NEVER_RUNS, configs))];
    expect(new Set(jobs.map(({ id }) => id)).size).toBe(4);
    await Promise.all([one.leave(), other.leave()]);
  });

  it('has its results freed if it asked for that, and a later driver computes them again', async () => {
    const run = async () => {
      const driver = await baton.driver({ group: 'discards', discardResults: true });
      const job = await driver.submit(script('answer(5)'));
      expect(await job.result()).toBe(5);
      await driver.leave();
      return job.id;
    };
    const id = await run();
    await until(async () => (await cluster.fetch(`/jobs/${id}`)).status === 404, 'the job to be purged');
    expect(await run()).not.toBe(id);
  });
});
