import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { withNewToken } from '../../support/access.js';
import { Api } from '../../support/api.js';
import { baton, QUICK_SETTINGS, runBaton } from '../../support/baton.js';
import {
  canMakeNetworks,
  HEAD_ADDRESS,
  type Network,
  type NetworkNode,
  startNetwork,
} from '../../support/networks.js';
import { countingJob, Gate } from '../../support/scripts.js';
import { tempFolder } from '../../support/temp-folder.js';
import { isAlive, startedProcesses, type TestProcess } from '../../support/test-process.js';
import { until } from '../../support/until.js';

const JOIN_COMMAND = /baton (worker --join (\S+) --token (\S+))\n/;
const INSTALL_LINE = /^BATON_JOIN_URL=.*install\.sh.*\n/m;
const env = { ...QUICK_SETTINGS, BATON_CONNECT_TIMEOUT_SECONDS: '2', BATON_LOG_LEVEL: 'debug' };

/** The argument lists of a process and all its descendants. */
function argumentsBelow(pid: number | string): string {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);
  return [readFileSync(`/proc/${pid}/cmdline`, 'utf8'), ...children.map(argumentsBelow)].join('\n');
}

// Each step builds on the one before it.
describe.skipIf(!canMakeNetworks())('a head and a node on networks of their own', () => {
  const dataDir = join(tempFolder(), 'data');
  let network: Network;
  let machine: NetworkNode;
  let up: TestProcess;
  let node: TestProcess;
  let api: Api;
  let command: string[];
  let joinToken: string;

  async function startUp(settings = {}) {
    const args = ['up', '--host', '0.0.0.0', '--workers', '0', '--data-dir', dataDir];
    up = baton(args, { wrapper: network.onHead, env: { ...env, ...settings } });
    return up.untilOutput(JOIN_COMMAND);
  }
  function startWorker(id: string, wrapper: string[], args = command) {
    return baton([...args, '--id', id, '--work-dir', tempFolder()], {
      wrapper,
      name: id,
      env: { ...env, BATON_DRAIN_SECONDS: '1' },
    });
  }
  async function holdingJob(gate: Gate) {
    const id = await api.submit(countingJob({ steps: 6, holdAt: 3, gate }));
    const pid = Number(/in process (\d+)/.exec(await api.untilLog(id, 'holding in process'))?.[1]);
    await api.untilSaved(id, 3);
    return { id, pid };
  }

  beforeAll(async () => {
    network = await startNetwork();
    machine = await network.addNode();
    const [, words = '', , token = ''] = await startUp({ BATON_MIN_LEASE_SECONDS: '2' });
    [command, joinToken] = [words.split(' '), token];
    api = new Api(await network.reachHead(8080), readFileSync(join(dataDir, 'admin-token'), 'utf8').trim());
  });
  afterAll(() => Promise.all([up?.kill(), node?.kill(), network?.stop()]));

  it('"serve" will not listen beyond loopback without a token, and "up" makes one', async () => {
    const serve = await runBaton(['serve', '--host', '0.0.0.0', '--port', '8081'], {
      wrapper: network.onHead,
    });
    expect(serve).toMatchObject({ code: 1, stderr: expect.stringContaining('needs BATON_ADMIN_TOKEN') });
    expect((await new Api(api.url).fetch('/jobs')).status).toBe(401);
    expect(command).toContain(`http://${HEAD_ADDRESS}:8080`);
  });

  it('a worker whose token is refused says so and exits', async () => {
    const user = await withNewToken(api, 'someone');
    const start = command.slice(0, 3);
    const cases: [string[], RegExp][] = [
      [start, /needs a token: give --token/],
      [[...start, '--token', 'mistyped-token'], /refused the token. This token is not valid/],
      [[...start, '--token', user.token], /refused the token.*role worker or guest or admin, not user/],
    ];
    for (const [args, message] of cases) {
      const refused = await runBaton(args, { wrapper: machine.wrapper });
      expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
      expect(refused.stderr).not.toMatch(new RegExp(`mistyped-token|${user.token}`));
    }
  });

  it('the printed command waits for the head, and then runs jobs with their datasets', async () => {
    machine.unplug();
    node = startWorker('node', machine.wrapper);
    await node.untilOutput(/waiting for the API/);
    machine.plugIn();

    const training_script =
      'import os, shutil; shutil.copy(os.environ["DATASET_PATH"], os.environ["OUTPUT_DIR"] + "/copy")';
    const id = await api.submit({ training_script, dataset_type: 'object_store' });
    await api.fetch(`/jobs/${id}/upload?filename=data.txt`, { method: 'POST', body: 'some rows' });
    expect(await api.untilJob(id, 'COMPLETED')).toMatchObject({ worker_id: 'node' });
    expect(String((await api.artifact(id)).copy)).toBe('some rows');
  });

  it('a partition moves the job; when it heals, the old script is stopped and the node works again', async () => {
    const gate = new Gate();
    const { id, pid } = await holdingJob(gate);
    machine.unplug();
    const near = startWorker('near', network.onHead, command.with(2, 'http://127.0.0.1:8080'));
    await api.untilLog(id, 'starting at 3');
    expect(isAlive(pid)).toBe(true);

    machine.plugIn();
    await until(() => !isAlive(pid), 'the superseded script to end');
    gate.open();
    const job = await api.untilJob(id, 'COMPLETED');
    expect(job.result).toEqual({ count: 6, total: 21 });
    expect(job.attempts[0]).toMatchObject({ worker_id: 'node', outcome: 'lost' });
    await near.terminate();
    expect(await api.untilJob(await api.submit('pass'), 'COMPLETED')).toMatchObject({ worker_id: 'node' });
  });

  it("a restart of the head keeps its tokens, and the node's job runs through it", async () => {
    const gate = new Gate();
    const { id, pid } = await holdingJob(gate);
    const [line] = await up.untilOutput(INSTALL_LINE);
    expect((await up.terminate()).code).toBe(0);
    gate.open();
    await until(() => !isAlive(pid), 'the script to finish');
    expect((await startUp())[3]).toBe(joinToken);
    expect((await up.untilOutput(INSTALL_LINE))[0]).toBe(line);
    expect(await api.untilJob(id, 'COMPLETED')).toMatchObject({ epoch: 1, result: { count: 6, total: 21 } });
  });

  it('credentials are in private files, and in no log or argument list', async () => {
    for (const path of ['.', 'admin-token', 'join-token', 'redis/redis.conf', 'store'])
      expect(statSync(join(dataDir, path)).mode & 0o077, path).toBe(0);
    const [, password = ''] =
      /requirepass (\S+)/.exec(readFileSync(join(dataDir, 'redis/redis.conf'), 'utf8')) ?? [];
    const printed = startedProcesses
      .map(({ output }) => output.replace(JOIN_COMMAND, '').replace(INSTALL_LINE, ''))
      .join();
    const argumentLists = await until(
      () => argumentsBelow(process.pid),
      'a listing in which no process vanishes',
    );
    for (const part of ['baton worker --join', 'redis-server']) expect(argumentLists).toContain(part);
    for (const secret of [api.token as string, joinToken, password])
      expect((printed + argumentLists).includes(secret)).toBe(false);
  });

  it('revoking its token stops the node and its script, and the job is queued again', async () => {
    const { id, pid } = await holdingJob(new Gate());
    await api.ok('DELETE', '/tokens/join');
    expect((await node.exited).code).toBe(1);
    expect(node.stderr).toContain("has revoked this worker's token");
    await until(() => !isAlive(pid), 'the script to end');
    await api.untilJob(id, 'QUEUED');
  });
});
