import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import type { CloudName } from '../../../workers/leaving/clouds/cloud-names.js';
import type { DrainCause } from '../../../workers/leaving/drain-plan.js';
import { leaveInTime } from '../../../workers/leaving/leave-in-time.js';
import { AwsMock, AzureMock, GcpMock, type MetadataMock } from '../../support/metadata-services.js';
import { until } from '../../support/until.js';

/** Listens to a mock as a worker does, and notes what the worker would be told. */
async function listenTo(cloud: CloudName, mock: MetadataMock, uploadMs = 0) {
  const heard = { drains: [] as DrainCause[], cordons: 0, log: [] as string[] };
  const worker = {
    idleSince: undefined,
    keptAt: 0,
    handOffNeeds: () => ({ saveMs: 0, hasUnknownSave: false, upload: { ms: uploadMs, isMeasured: true } }),
    hasUnsavedOutput: async () => false,
    drain: (cause?: DrainCause) => void heard.drains.push(cause as DrainCause),
    cordon: () => void heard.cordons++,
  };
  const left = new AbortController();
  const settings = { drainMs: 25_000, heartbeatMs: 10, metadataUrl: (await mock.start()).url };
  const log = pino({}, { write: (line) => void heard.log.push(line) });
  const listening = leaveInTime({ cloud }, { worker, settings, log, signal: left.signal });
  onTestFinished(async () => {
    left.abort();
    await listening;
    mock.stop();
  });
  return Object.assign(heard, {
    untilDrain: (index = 0) => until(() => heard.drains[index], 'a drain'),
    /** Until it has surely acted on what the mock says now. */
    async untilAskedAgain() {
      const goal = mock.requests.length + 6;
      await until(() => mock.requests.length >= goal, 'more requests');
    },
  });
}

/** The upper bound is what matters. The lower one only tells it from the usual 25 s, on however slow a machine. */
function expectAbout(seconds: number, { withinMs }: DrainCause): void {
  expect(withinMs).toBeLessThanOrEqual(seconds * 1000 + 2000);
  expect(withinMs).toBeGreaterThan(seconds * 500);
}

test.for(['terminate', 'stop', 'hibernate'])(
  'AWS: %s drains once, with the time that is named',
  async (action) => {
    const aws = new AwsMock();
    const worker = await listenTo('aws', aws);
    await worker.untilAskedAgain();
    expect(worker).toMatchObject({ drains: [], cordons: 0, log: [] });

    aws.interrupt(action);
    expectAbout(120, await worker.untilDrain());
    await worker.untilAskedAgain();
    expect(worker.drains).toMatchObject([
      { reason: `its worker got a warning that AWS will ${action} this spot instance` },
    ]);
  },
);

test('AWS: a token is used until it expires, and advice cordons once', async () => {
  const aws = new AwsMock();
  const worker = await listenTo('aws', aws);
  await worker.untilAskedAgain();
  aws.expireTokens();
  await worker.untilAskedAgain();
  expect(aws.requests.filter((request) => request.startsWith('PUT'))).toHaveLength(2);
  expect(worker.log).toEqual([]);

  aws.adviseRebalance();
  await worker.untilAskedAgain();
  expect(worker).toMatchObject({ drains: [], cordons: 1 });
});

test.for([-3_600_000, 3_600_000])("the cloud's clock counts if it is %i ms ahead", async (aheadMs) => {
  const aws = Object.assign(new AwsMock(), { aheadMs });
  aws.interrupt('terminate');
  expectAbout(120, await (await listenTo('aws', aws)).untilDrain());
});

test('a warning whose time has passed gives a usual drain', async () => {
  const aws = new AwsMock();
  aws.interrupt('hibernate', -1);
  expect((await (await listenTo('aws', aws)).untilDrain()).withinMs).toBeUndefined();
});

test('GCP: one request hangs until the change, and one that times out is made again', async () => {
  const gcp = new GcpMock();
  const worker = await listenTo('gcp', gcp);
  await until(() => gcp.waiting.length, 'a request to hang');
  gcp.endWaits();
  await until(() => gcp.waiting.length, 'another to hang');
  expect(gcp.requests).toHaveLength(3);
  expect(worker.drains).toEqual([]);

  // Between two requests.
  gcp.endWaits();
  await new Promise(setImmediate);
  gcp.preempt();
  expect(await worker.untilDrain()).toEqual({ reason: expect.stringContaining('GCP'), withinMs: 30_000 });
});

test('Azure: only an end of this machine drains, and a nearer one brings the drain forward', async () => {
  const azure = new AzureMock();
  azure.schedule('Preempt', 30, ['Trainers_30', 'Trainers_4']);
  azure.schedule('Freeze', 30);
  azure.schedule('SomethingNew', 30);
  azure.schedule('Reboot');
  azure.schedule('Redeploy', 7 * 86_400);
  const worker = await listenTo('azure', azure);
  await worker.untilAskedAgain();
  expect(worker).toMatchObject({ drains: [], log: [] });

  azure.schedule('Reboot', 900, ['other', azure.name.toLowerCase()]);
  expectAbout(900, await worker.untilDrain());
  azure.schedule('Preempt', 60);
  expectAbout(60, await worker.untilDrain(1));
  expect(worker.drains[1]?.reason).toContain('Azure will evict');
  expect(azure.requests.filter((request) => !request.startsWith('GET'))).toEqual([]);
});

test('Azure: a distant event drains as soon as the upload needs the time', async () => {
  const azure = new AzureMock();
  azure.schedule('Redeploy', 3600);
  expectAbout(3600, await (await listenTo('azure', azure, 3_600_000)).untilDrain());
});

const CLOUDS = {
  aws: () => new AwsMock(),
  gcp: () => new GcpMock(),
  azure: () => new AzureMock(),
};

test.for(['aws', 'gcp', 'azure'] as const)(
  '%s: a faulty service is warned of once, and drains nothing',
  async (cloud) => {
    const mock = Object.assign(CLOUDS[cloud](), { fault: 'cut' as MetadataMock['fault'] });
    const worker = await listenTo(cloud, mock);
    const faults: MetadataMock['fault'][] = [
      'cut',
      [503],
      [404],
      [302, '', { location: '/elsewhere' }],
      [200, '<html>Please log in</html>'],
      [200, '{"action":"terminate","time":"soon"}'],
      [200, 'null'],
    ];
    for (const fault of faults) {
      mock.fault = fault;
      await worker.untilAskedAgain();
    }
    expect(worker).toMatchObject({ drains: [], cordons: 0 });
    expect(worker.log).toEqual([expect.stringContaining(`--notice ${cloud} cannot hear`)]);
    expect(mock.requests).not.toContain('GET /elsewhere');

    mock.fault = undefined;
    if (mock instanceof AwsMock) mock.interrupt('stop');
    else if (mock instanceof GcpMock) mock.preempt();
    else mock.schedule('Preempt');
    await worker.untilDrain();
  },
);
