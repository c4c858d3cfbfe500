import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { MOST_PIECE_BYTES } from '../../shared/protocol/transfers.js';
import { KIB, MIB } from '../../shared/runtime/units.js';
import { outlastOutage } from '../../shared/runtime/waiting.js';
import { DirectoryStore } from '../../shared/storage/directory-store.js';
import { readInto } from '../../shared/storage/objects.js';
import { ObjectMissing, StoreAway, StoreFull } from '../../shared/storage/store.js';
import { hasNginx, startNginx } from '../support/nginx.js';
import { until } from '../support/until.js';
import { keyIn, TransferRig } from './rig.js';

const LARGE = randomBytes(11 * MIB);
const patiently = <T>(work: () => Promise<T>) => outlastOutage(work, AbortSignal.timeout(60_000));

function everyWay(rig: TransferRig, { reachesS3 }: { reachesS3: boolean }) {
  const [sending, receiving] = reachesS3 ? ['S3 PUT', 'S3 GET'] : ['putPiece', 'read'];
  async function start(network = {}) {
    const task = await rig.run();
    const way = await rig.connect(task, network);
    // Another server answers at that address.
    if (!reachesS3) way.toS3.retarget(Number(new URL(rig.admin.url).port));
    return { task, way, key: keyIn(task) };
  }

  it('moves objects of any size, takes a repeat, and leaves nothing else', async () => {
    const { task, way } = await start();
    for (const [index, size] of [0, 1, 100 * KIB, 2 * MOST_PIECE_BYTES, 10 * MIB, LARGE.length].entries()) {
      const [key, bytes] = [keyIn(task, `pack-${index + 1}.zip`), LARGE.subarray(0, size)];
      await way.put(key, Readable.from([bytes.subarray(0, 777), bytes.subarray(777)]));
      await way.put(key, [bytes.subarray(0, 5), Buffer.alloc(0), bytes.subarray(5)]);
      expect(await rig.holds(key, bytes)).toBe(true);
      expect((await way.read(key)).equals(bytes)).toBe(true);
      const room = Buffer.alloc(size);
      expect(await readInto(way, key, 1, room)).toBe(Math.max(0, size - 1));
      expect(room.subarray(0, -1).equals(bytes.subarray(1))).toBe(true);
      for (const [start, end] of [
        [size >> 1, size + 9],
        [4, 4],
        [size + 1, size + 2],
      ])
        expect((await way.read(key, { range: { start, end } })).equals(bytes.subarray(start, end))).toBe(
          true,
        );
    }
    expect(way.seen).toEqual(expect.arrayContaining([sending, receiving]));
    for (const unused of reachesS3 ? ['putPiece', 'read'] : ['S3 PUT'])
      expect(way.seen).not.toContain(unused);
    expect(way.count('grantProbe')).toBe(1);
    expect(JSON.stringify(way.s3Requests.map(({ path, headers }) => [path, headers]))).not.toContain(
      rig.token,
    );
    await expect(way.get(keyIn(task, 'pack-9.zip'))).rejects.toBeInstanceOf(ObjectMissing);
    await expect.poll(() => rig.leftOvers(task), { timeout: 30_000 }).toEqual([]);
  });

  it('goes on after a cut, and after an outage sends only what is missing', async () => {
    const { way, key } = await start();
    const bytes = Buffer.concat([LARGE, LARGE]);
    const [requests, ofLastPart] = reachesS3 ? [4, 1] : rig.minio ? [24, 6] : [23, 1];
    way.hooks.before = (name) => {
      if (name === sending && way.count(name) === 3) way.network('cut');
      if (name === 'completeUpload') way.network('refuse');
    };
    await expect(way.put(key, bytes)).rejects.toBeInstanceOf(StoreAway);
    await expect(way.put(key, bytes)).rejects.toBeInstanceOf(StoreAway);
    expect(way.seen).toContain('completeUpload');
    expect(way.count(sending)).toBeLessThanOrEqual(requests + 4);
    expect(await rig.store.size(key)).toBeNull();

    way.seen.length = 0;
    way.hooks.before = (name) => name === receiving && way.count(name) === 10 && way.network('cut');
    await way.network('heal');
    bytes[bytes.length - 1] ^= 1;
    await way.put(key, Readable.from([bytes]), { sizeHint: bytes.length });
    expect(way.count(sending)).toBe(ofLastPart);
    expect((await way.read(key)).equals(bytes)).toBe(true);
  });

  it("stores nothing of a body that fails, and ends with the signal's reason", async () => {
    const { task, way, key } = await start();
    const failure = new Error('enough');
    async function* broken() {
      yield LARGE;
      throw failure;
    }
    await expect(way.put(key, Readable.from(broken()))).rejects.toBe(failure);
    expect(await rig.store.size(key)).toBeNull();

    await rig.store.put(keyIn(task, 'pack-2.zip'), LARGE);
    const stop = new AbortController();
    const put = way.put(key, new Readable({ read() {} }), { signal: stop.signal }).catch((error) => error);
    const download = await way.get(keyIn(task, 'pack-2.zip'), { signal: stop.signal });
    stop.abort(failure);
    expect(await put).toBe(failure);
    await expect(buffer(download)).rejects.toBe(failure);
  });

  it('leaves to the sweep what a worker could not finish or discard', async () => {
    const { task, way, key } = await start();
    way.hooks.before = (name) => name === 'completeUpload' && way.network('refuse');
    await expect(way.put(key, LARGE)).rejects.toBeInstanceOf(StoreAway);
    expect(await rig.leftOvers(task)).not.toEqual([]);
    await rig.worker.finish(task);
    await expect.poll(() => rig.leftOvers(task), { timeout: 30_000 }).toEqual([]);
  });
}

describe('a directory store', () => {
  const rig = new TransferRig('directory');
  everyWay(rig, { reachesS3: false });

  it('costs a small object one round trip each way', async () => {
    const task = await rig.run();
    const way = await rig.connect(task);
    await way.put(keyIn(task), Buffer.from('small'));
    expect(String(await way.read(keyIn(task)))).toBe('small');
    expect(way.seen).toEqual(['putObject', 'grant']);
  });

  it('reports a full store that shows only after the request to complete was answered', async () => {
    const task = await rig.run();
    const [way, key] = [await rig.connect(task), keyIn(task)];
    const { put } = DirectoryStore.prototype;
    const spy = vi.spyOn(DirectoryStore.prototype, 'put').mockImplementation(async function (
      this: DirectoryStore,
      ...args
    ) {
      if (args[0] !== key) return put.apply(this, args);
      await until(() => way.count('completeUpload') > 3, 'both control planes to be asked again');
      throw new StoreFull('the store', 'ENOSPC');
    });
    onTestFinished(() => spy.mockRestore());
    await expect(way.put(key, LARGE)).rejects.toBeInstanceOf(StoreFull);
    expect(spy.mock.calls.filter(([written]) => written === key)).toHaveLength(1);
    await expect.poll(() => rig.leftOvers(task), { timeout: 30_000 }).toEqual([]);
    spy.mockRestore();
    await way.put(key, LARGE);
    expect(await rig.holds(key, LARGE)).toBe(true);
  });

  it('sends the pieces again if the store has damaged one', async () => {
    const task = await rig.run();
    const [way, key] = [await rig.connect(task), keyIn(task)];
    way.hooks.before = (name) => name === 'completeUpload' && way.network('refuse');
    await expect(way.put(key, LARGE)).rejects.toBeInstanceOf(StoreAway);
    await rig.store.put((await rig.leftOvers(task))[0], Buffer.alloc(MOST_PIECE_BYTES));
    way.hooks.before = () => {};
    await way.network('heal');
    await patiently(() => way.put(key, LARGE));
    expect(await rig.holds(key, LARGE)).toBe(true);
  });

  it('gives up on a stall', async () => {
    const task = await rig.run();
    const way = await rig.connect(task, { stallTimeoutMs: 400, connectTimeoutMs: 400 });
    await rig.store.put(keyIn(task), LARGE);
    const download = await patiently(() => way.get(keyIn(task)));
    await way.network('stall');
    const calls = [buffer(download), way.put(keyIn(task, 'pack-2.zip'), LARGE)];
    await Promise.all(calls.map((call) => expect(call).rejects.toBeInstanceOf(StoreAway)));
  });
});

describe('S3', () => {
  const rig = new TransferRig('s3');
  describe('that the worker reaches', () => everyWay(rig, { reachesS3: true }));
  describe('whose address is another server on the worker', () => everyWay(rig, { reachesS3: false }));

  /** Answers reads as S3 does, and writes as the test says. */
  async function s3WithWrites(answer: RequestListener): Promise<number> {
    const server = createServer(async (request, response) => {
      if (request.method === 'PUT') return request.resume().on('end', () => answer(request, response));
      response.end(Buffer.from(await (await fetch(`${rig.minio?.endpoint}${request.url}`)).arrayBuffer()));
    });
    onTestFinished(() => void server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return (server.address() as AddressInfo).port;
  }

  it.runIf(hasNginx())('is reached through a plain nginx by a worker that has no other way', async () => {
    const fronts = await Promise.all([rig.admin, rig.second].map(({ url }) => startNginx(url)));
    onTestFinished(async () => void (await Promise.all(fronts.map((nginx) => nginx.kill()))));
    const task = await rig.run();
    const way = await rig.connect(task, {}, fronts);
    way.toS3.refuse();
    await way.put(keyIn(task), LARGE);
    expect((await way.read(keyIn(task))).equals(LARGE)).toBe(true);
  });

  it('is given up when it goes out of reach, and tried again later', async () => {
    const task = await rig.run();
    const way = await rig.connect(task);
    way.hooks.before = (name) => name === 'completeUpload' && way.network('refuse');
    await expect(way.put(keyIn(task), LARGE.subarray(0, 10 * MIB))).rejects.toBeInstanceOf(StoreAway);
    way.hooks.before = () => {};
    await way.network('heal');
    way.toS3.refuse();
    await patiently(() => way.put(keyIn(task), LARGE));
    // The two parts that went straight to S3 still count.
    expect(way.count('putPiece')).toBe(2);
    way.seen.length = 0;
    expect((await way.read(keyIn(task))).equals(LARGE)).toBe(true);
    expect(new Set(way.seen)).toEqual(new Set(['grant', 'read']));
    await expect.poll(() => rig.leftOvers(task), { timeout: 30_000 }).toEqual([]);

    await way.toS3.heal();
    const now = performance.now.bind(performance);
    const later = vi.spyOn(performance, 'now').mockImplementation(() => now() + 61_000);
    await way.read(keyIn(task), { range: { start: 0, end: 1 } }).finally(() => later.mockRestore());
    await until(async () => {
      way.seen.length = 0;
      await way.read(keyIn(task), { range: { start: 0, end: 1 } });
      return !way.seen.includes('read');
    }, 'a read straight from S3');
  });

  it('is not waited for behind a firewall that drops packets', async () => {
    const task = await rig.run();
    const way = await rig.connect(task, { connectTimeoutMs: 600_000, stallTimeoutMs: 600_000 });
    way.toS3.stall();
    await way.put(keyIn(task), LARGE.subarray(0, MIB));
    expect(way.count('S3 GET')).toBe(1);
  });

  it('is bypassed if it lets the probe through but refuses parts', async () => {
    const task = await rig.run();
    const way = await rig.connect(task);
    way.toS3.retarget(
      await s3WithWrites((_, response) => response.writeHead(403).end('<Code>AccessDenied</Code>')),
    );
    await patiently(() => way.put(keyIn(task), LARGE.subarray(0, MIB)));
    expect(way.seen).toEqual(expect.arrayContaining(['S3 PUT', 'putPiece']));
  });

  it('says that it is full', async () => {
    const task = await rig.run();
    const way = await rig.connect(task);
    way.toS3.retarget(await s3WithWrites((_, response) => response.writeHead(507).end()));
    await expect(way.put(keyIn(task), LARGE)).rejects.toBeInstanceOf(StoreFull);
    await expect.poll(() => rig.leftOvers(task), { timeout: 30_000 }).toEqual([]);
  });
});
