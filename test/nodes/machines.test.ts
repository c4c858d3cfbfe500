import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { canMakeNetworks, HEAD_ADDRESS } from '../support/networks.js';
import { type NodeCluster, startNodeCluster } from '../support/node-cluster.js';
import { PYTHON } from '../support/python.js';
import { TestProcess } from '../support/test-process.js';
import { until } from '../support/until.js';
import { startWebProxy } from '../support/web-proxy.js';

describe.skipIf(!canMakeNetworks())('workers on machines of their own', () => {
  let cluster: NodeCluster;
  beforeAll(async () => {
    cluster = await startNodeCluster({
      workers: 3,
      env: { BATON_CONNECT_TIMEOUT_SECONDS: '1', BATON_STALL_TIMEOUT_SECONDS: '2' },
    });
  });
  afterAll(() => cluster?.stop());

  const offeredBy = async (id: string) =>
    (await cluster.workers()).find(({ worker_id }) => worker_id === id)?.address;

  /** Nothing listens there, so a machine that is reached refuses. */
  async function reaches(from: string, to: string): Promise<boolean> {
    const knock = `import socket; socket.create_connection(("${cluster.node(to).address}", 9), 1)`;
    const child = new TestProcess('knock', [...cluster.node(from).wrapper, PYTHON, '-c', knock]);
    await child.exited;
    return child.stderr.includes('ConnectionRefusedError');
  }

  it("a job sees neither the store nor another worker's folder", async () => {
    const folders = [dirname(cluster.worker('w1').workDir), fileURLToPath(cluster.storeUrl)];
    const id = await cluster.submit(`import json, os
json.dump([os.listdir(each) for each in ${JSON.stringify(folders)}], open(os.environ["OUTPUT_DIR"] + "/result.json", "w"))`);
    const { result, worker_id } = await cluster.untilJob(id, 'COMPLETED');
    expect(result).toEqual([[worker_id], []]);
  });

  it('a cut parts two of them and no others, until it is mended', async () => {
    const mend = cluster.cut('w1', 'w2');
    expect(await Promise.all([reaches('w1', 'w2'), reaches('w1', 'w3')])).toEqual([false, true]);
    mend();
    expect(await reaches('w1', 'w2')).toBe(true);
  });

  it('each offers its address on the way to the head, and follows a change of it', async () => {
    for (const id of ['w1', 'w2', 'w3']) expect(await offeredBy(id)).toBe(cluster.node(id).address);
    cluster.node('w3').changeAddress();
    await until(async () => (await offeredBy('w3')) === cluster.node('w3').address, 'the new address');
  });

  it('behind a proxy, which alone knows the head by name, it offers its address on the way to the proxy', async () => {
    const [proxy, { link }] = await Promise.all([startWebProxy('user:secret', 0), cluster.startLinkProxy()]);
    link.retarget(proxy.port);
    const env = {
      BATON_JOIN_URL: `http://head.invalid:${cluster.join?.port}`,
      ...{ http_proxy: `http://user:secret@${HEAD_ADDRESS}:${link.port}`, no_proxy: 'localhost' },
    };
    const worker = await cluster.startWorker({ id: 'proxied', env });
    expect(await offeredBy('proxied')).toBe(cluster.node('proxied').address);
    await worker.kill();
    await link.stop();
  });

  it('--address is offered as given, unless it belongs to another machine', async () => {
    await cluster.startWorker({ id: 'given', args: ['--address', '127.0.0.7'] });
    expect(await offeredBy('given')).toBe('127.0.0.7');
    const { wrapper, address } = cluster.node('w1');
    const other = cluster.node('w2').address;
    expect(await cluster.cli(['worker', '--address', other], { wrapper })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`${address}), not "${other}"`),
    });
  });
});
