import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { randomToken, sha256Hex } from '../../../shared/contracts/ids.js';
import { cleanEnv } from '../../support/baton.js';
import { TestProcess } from '../../support/test-process.js';
import { runGraph } from '../graph.js';
import { PATIENCE_SECONDS } from '../scenario.js';
import { anywhere, type Kinds, PATIENCE, type Turn } from './training.js';

const CALLS = fileURLToPath(new URL('calls.py', import.meta.url));
const PYTHON_CLIENT = fileURLToPath(new URL('../../../infra/python', import.meta.url));
const DOUBLE = `
import json, os
number = json.loads(os.environ["TRAINING_CONFIG"])["number"]
with open(os.environ["OUTPUT_DIR"] + "/result.json", "w") as file: json.dump(2 * number, file)`;

function sweepOf({ rig, random }: Turn, size: number) {
  const numbers = Array.from({ length: size }, () => random.whole(0, 1e6));
  const common = { group: `sweep-${randomToken()}`, env: rig.marker, worker_labels: anywhere(random) };
  const configs = numbers.map((number) => ({ number }));
  return { numbers, common, configs, request: { ...common, training_script: DOUBLE } };
}

/** Many jobs that are submitted together. */
export const GROUP_KINDS: Kinds = {
  'depends_on, in a random graph': ({ rig, random }) => runGraph(rig, random),

  async 'a batch, awaited as a group'(turn) {
    const [{ client }, { numbers, request, configs }] = [turn.rig, sweepOf(turn, 6)];
    const handles = await client.map(request, configs);
    const { counts } = await client.group(request.group).wait(PATIENCE);
    const jobs = await Promise.all(handles.map((handle) => handle.wait(PATIENCE)));
    assert.deepEqual(
      [counts.COMPLETED, jobs.map(({ result }) => result)],
      [numbers.length, numbers.map((number) => 2 * number)],
    );
    return jobs;
  },

  async 'a large batch that no worker fits, cancelled as a group'(turn) {
    const [{ client }, { request, configs }] = [turn.rig, sweepOf(turn, turn.random.whole(20, 300))];
    const handles = await client.map({ ...request, worker_labels: { worker: 'none' } }, configs);
    await client.group(request.group).cancel();
    assert.equal((await client.group(request.group).wait(PATIENCE)).counts.CANCELLED, configs.length);
    const jobs = await client.jobs({ group: request.group });
    assert.deepEqual(jobs.map(({ job_id }) => job_id).sort(), handles.map(({ id }) => id).sort());
    return jobs;
  },

  async "a driver's jobs"(turn) {
    const { numbers, request, configs } = sweepOf(turn, 3);
    const driver = await turn.rig.client.driver({ group: request.group });
    const handles = await driver.map(request, configs);
    const jobs = await Promise.all(handles.map((handle) => handle.wait(PATIENCE))).finally(() =>
      driver.leave(),
    );
    assert.deepEqual(
      jobs.map(({ result }) => result),
      numbers.map((number) => 2 * number),
    );
    return jobs;
  },

  async "the Python executor's calls"(turn) {
    const [{ cluster, client, supplies }, { numbers, common }] = [turn.rig, sweepOf(turn, 2)];
    const command = [supplies.clientPython, CALLS, JSON.stringify(common), JSON.stringify(numbers)];
    const env = {
      ...cleanEnv(),
      BATON_URL: cluster.url,
      BATON_TOKEN: cluster.token,
      PYTHONPATH: PYTHON_CLIENT,
    };
    const program = new TestProcess('executor', command, { env });
    await program.until(() => !program.running, 'its calls', PATIENCE_SECONDS * 1000);
    assert.equal((await program.exited).code, 0, program.output);
    const mapped = numbers.map((number) => number * number);
    assert.deepEqual(JSON.parse(program.stdout), {
      mapped,
      total: mapped.reduce((sum, square) => sum + square),
      digests: [sha256Hex('x'.repeat(700_000)), sha256Hex('y'.repeat(5_000_000))],
      error: `KeyError(${numbers[0]})`,
    });
    await client.group(common.group).wait(PATIENCE);
    return client.jobs({ group: common.group });
  },
};
