import { chmodSync, readFileSync, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { bootInstance, canBootInstances } from '../support/ec2-instance.js';
import { AwsMock } from '../support/metadata-services.js';
import { canHaveMoto, type Moto, startMoto } from '../support/moto.js';
import { HEAD_ADDRESS, type Network, startNetwork } from '../support/networks.js';
import { runPoolCommand, startHeadWith } from '../support/ready-pool.js';
import { tempFolder } from '../support/temp-folder.js';
import { until } from '../support/until.js';

describe.runIf(canBootInstances() && (await canHaveMoto()))('the EC2 pool', () => {
  let moto: Moto;
  let network: Network;

  beforeAll(async () => {
    [moto, network] = await Promise.all([startMoto(), startNetwork()]);
  });
  afterAll(() => Promise.all([moto?.stop(), network?.stop()]));

  const run = (command: string, env?: NodeJS.ProcessEnv) =>
    runPoolCommand('ec2', command, { ...moto.env, BATON_POOL: 'spot', ...env });
  const launchOf = (id: string) =>
    until(
      async () => (await moto.callsOf('RunInstances')).find((call) => call.ClientToken === id),
      'a launch',
    );

  async function startHead(flags = '', env = {}) {
    const head = await startHeadWith('ec2', network, {
      flags,
      env: { ...moto.env, ...env },
      // Each `list` costs a second.
      settings: { BATON_SWEEP_SECONDS: '3600' },
    });
    onTestFinished(() => head.stop());
    return head;
  }

  /** An instance of another head, whose pool has the same name, and whose token this one's would refuse. */
  const STRANGER = 'spot-00000000-0123456789ab';

  test('an instance whose install fails powers off', async () => {
    const head = await startHead();
    const started = await run('./start.sh --image-id ami-12345678', {
      BATON_JOIN_URL: `http://${HEAD_ADDRESS}:${head.join?.port}`,
      BATON_TOKEN: 'expired',
      BATON_WORKER_ID: STRANGER,
      EXTRA_TAGS: '{Key=team,Value=vision}',
    });
    expect(started).toMatchObject({ code: 0 });
    const launch = await launchOf(STRANGER);
    expect(launch['TagSpecification.1.Tag.4.Value']).toBe('vision');

    const instance = bootInstance(network, atob(launch.UserData as string), 'http://127.0.0.1:1');
    await instance.exited;
    expect(instance.stderr).toContain('401');
    expect(instance.isPoweredOff()).toBe(true);
  });

  test('a job launches an instance, runs there, and a warning ends that instance alone', async () => {
    const metadata = await new AwsMock().start();
    onTestFinished(() => metadata.stop());
    const metadataPort = Number(new URL(metadata.url).port);
    await network.offerOnHead(metadataPort);
    const spy = tempFolder({ aws: '#!/bin/sh\necho "$*" >> "$0.calls"\nPATH=$REAL_PATH exec aws "$@"\n' });
    chmodSync(join(spy, 'aws'), 0o755);
    const head = await startHead('', { PATH: spy + delimiter + moto.env.PATH, REAL_PATH: moto.env.PATH });
    const id = await head.submit('import os; print("my user is", os.getuid())');

    const { worker_id } = await until(async () => (await head.pool()).machines[0], 'a machine');
    const launch = await launchOf(worker_id);
    expect(launch).toMatchObject({
      InstanceType: 'g5.2xlarge',
      MaxCount: '1',
      'InstanceMarketOptions.MarketType': 'spot',
      'InstanceMarketOptions.SpotOptions.SpotInstanceType': 'one-time',
      InstanceInitiatedShutdownBehavior: 'terminate',
      'MetadataOptions.HttpTokens': 'required',
    });
    const userData = atob(launch.UserData as string);
    const [token] = userData.match(/(?<=^BATON_TOKEN=).+/m) ?? [];
    expect(readFileSync(join(spy, 'aws.calls'), 'utf8')).not.toContain(token);

    const instance = bootInstance(network, userData, `http://${HEAD_ADDRESS}:${metadataPort}`);
    expect(await head.untilJob(id, 'COMPLETED', 180_000)).toMatchObject({ worker_id });
    expect(await head.logs(id)).toContain('my user is 999');
    expect(instance.read('var/apt-get.calls')).toContain('bubblewrap');
    expect(statSync(join(instance.disk, 'etc/baton/worker.env')).mode & 0o077).toBe(0);
    expect(instance.isPoweredOff()).toBe(false);
    expect((await run('./list.sh')).stdout).toBe(`${STRANGER}\n${worker_id}\n`);

    metadata.interrupt('terminate');
    expect(await instance.exited).toMatchObject({ code: 0 });
    expect(instance.isPoweredOff()).toBe(true);
    await head.untilNoMachines();
    expect((await run('./list.sh')).stdout).toBe(`${STRANGER}\n`);
    expect(await run('./stop.sh', { BATON_WORKER_ID: worker_id })).toMatchObject({ code: 0 });
    expect(await moto.callsOf('TerminateInstances')).toHaveLength(1);
  });

  test("a launch that AWS refuses is shown in AWS's words", async () => {
    const head = await startHead('--subnet-id subnet-0123456789');
    const id = await head.submit('print(1)');

    await head.untilJob(id, (job) => job.waiting_reason?.includes('InvalidSubnetID.NotFound'));
    expect((await head.pool()).problem).toContain("The subnet ID 'subnet-0123456789' does not exist");
  });

  test('list and stop fail when AWS does not answer', async () => {
    await moto.stop();
    for (const command of ['./list.sh', './stop.sh']) {
      const { code, stderr } = await run(command, { BATON_WORKER_ID: STRANGER, AWS_MAX_ATTEMPTS: '1' });
      expect(code).not.toBe(0);
      expect(stderr).toContain('Could not connect');
    }
  });
});
