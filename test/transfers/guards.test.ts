import { randomBytes } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { sha256Hex } from '../../shared/contracts/ids.js';
import { BadFormat } from '../../shared/contracts/stored-format.js';
import { MessageRefused } from '../../shared/protocol/failures.js';
import { encodeMessage } from '../../shared/protocol/framing.js';
import type { Task } from '../../shared/protocol/task.js';
import { MOST_PIECE_BYTES, READ_RANGE_PATH, type Sent } from '../../shared/protocol/transfers.js';
import { MIB } from '../../shared/runtime/units.js';
import { layout } from '../../shared/storage/layout.js';
import { listSorted, readObject } from '../../shared/storage/objects.js';
import { StoreRefused } from '../../shared/storage/store.js';
import { Api } from '../support/api.js';
import { linkTo } from '../support/protocol-worker.js';
import { checkpointNumbered } from '../support/simulated-worker.js';
import { until } from '../support/until.js';
import { keyIn, manifestOf, TransferRig } from './rig.js';

const rig = new TransferRig('s3');
const [FIRST, OTHER] = [Buffer.from('first'), Buffer.from('other')];

function readRange(task: Task, key: string, end = 1) {
  const body = encodeMessage({ task, key, start: 0, end } as object);
  return new Api(rig.admin.url, rig.token).fetch(READ_RANGE_PATH, { method: 'POST', body });
}

async function expectReads(task: Task, allowed: string[], refused: string[]) {
  for (const key of allowed) {
    expect((await rig.worker.link.grant({ task, key })).status, key).toBe('done');
    expect((await readRange(task, key)).status, key).toBe(200);
  }
  for (const key of refused) {
    await expect(rig.worker.link.grant({ task, key }), key).rejects.toBeInstanceOf(StoreRefused);
    expect((await readRange(task, key)).status, key).toBe(422);
  }
}

describe('an attempt reads', () => {
  async function blob(content: string) {
    const path = `/blobs/${sha256Hex(content)}?filename=data.txt`;
    expect((await rig.admin.fetch(path, { method: 'PUT', body: content })).ok).toBe(true);
    return sha256Hex(content);
  }

  /** A completed job. Its third and last checkpoint also needs the pack of its first. */
  async function completedJob() {
    const task = await rig.run({ keep_checkpoints: 3 });
    for (const [number, packs] of [
      [1, [1]],
      [2, [2]],
      [3, [1, 3]],
    ] as [number, number[]][]) {
      await rig.store.put(keyIn(task, 'pack-1.zip', number), FIRST);
      await rig.store.put(...manifestOf(task, number, packs));
      await rig.worker.link.commit({ task, checkpoint: checkpointNumbered(task, number) });
    }
    await rig.worker.finish(task);
    await rig.admin.untilJob(task.job_id, 'COMPLETED');
    const [pack, manifest] = ['pack-1.zip', 'manifest.json'].map(
      (file) => (number: number) => keyIn(task, file, number),
    );
    return { ...task, pack, manifest };
  }

  it('its own blobs, dataset and checkpoints, and nothing else', async () => {
    const [named, unnamed, stranger] = [await blob('named'), await blob('unnamed'), await completedJob()];
    const id = await rig.submit({
      base_model_type: 'object_store',
      base_model_ref: `sha256:${named}`,
      dataset_type: 'object_store',
    });
    await rig.admin.fetch(`/jobs/${id}/upload?filename=rows.csv`, { method: 'POST', body: 'rows' });
    const task = await rig.worker.take(id);
    await rig.store.put(keyIn(task), FIRST);
    const [dataset] = await listSorted(rig.store, layout.uploadsOf(id));
    const [token] = await listSorted(rig.store, layout.tokens);
    await expectReads(
      task,
      [layout.blob(named), dataset.key, keyIn(task)],
      [
        ...[layout.blob(unnamed), token.key, layout.submission(id), layout.upload(id, 'abc')],
        ...[stranger.manifest(3), stranger.pack(3), stranger.pack(9), ''],
        `${layout.checkpointsOf(id)}../../../${token.key}`,
      ],
    );
  });

  it('only the last checkpoint of a job that it depends on', async () => {
    const { job_id, fence, pack, manifest } = await completedJob();
    const task = await rig.run({ depends_on: [job_id] });
    await rig.worker.link.pin({ task, job_id, checkpoint_id: `${fence}-2`, keep: true });
    await expectReads(
      task,
      [manifest(3), pack(1), pack(3)],
      [manifest(2), pack(2), layout.submission(job_id)],
    );
  });

  it('only the checkpoint that it resumes from', async () => {
    const { job_id, fence, pack, manifest } = await completedJob();
    const task = await rig.run({ resume_from: `${job_id}:${fence}-2` });
    await expectReads(task, [manifest(2), pack(2)], [manifest(3), pack(1), pack(3)]);
  });

  it("no range with another attempt's ticket, beyond the limit, or once it is over", async () => {
    const [task, other] = [await rig.run(), await rig.run()];
    await rig.store.put(keyIn(task), FIRST);
    expect((await readRange({ ...task, ticket: other.ticket }, keyIn(task))).status).toBe(403);
    expect((await readRange(task, keyIn(task), 3 * MIB)).status).toBe(400);
    await rig.worker.finish(task);
    expect(await (await readRange(task, keyIn(task))).json()).toEqual({ status: 'fenced' });
  });
});

describe('an attempt writes', () => {
  it('only its checkpoints and its result', async () => {
    const [task, other] = [await rig.run(), await rig.run()];
    const { link } = rig.worker;
    const sent = { kind: 'pieces' as const, count: 1, sha256: sha256Hex(FIRST) };
    for (const key of [
      ...[keyIn(other), keyIn({ ...task, fence: other.fence }), keyIn({ ...other, fence: task.fence })],
      ...[keyIn(task, 'notes.txt'), keyIn(task, 'a/pack-1.zip'), keyIn(task).replace('-1/', '-01/')],
      ...[layout.result(task.job_id, other.fence), layout.submission(task.job_id), layout.blob('abc')],
      ...[layout.logSegment(task.job_id, 0, 1), `${keyIn(task, '..')}/../../../../${keyIn(task)}`],
    ]) {
      const calls = [
        link.putObject({ task, key, bytes: FIRST }),
        link.putPiece({ task, key, number: 1, bytes: FIRST }),
        link.grantParts({ task, key, first: 1, count: 1 }),
        link.completeUpload({ task, key, size: 5, sent }),
        link.discardUpload({ task, key }),
      ];
      await Promise.all(calls.map((call) => expect(call, key).rejects.toBeInstanceOf(StoreRefused)));
    }
    const way = await rig.connect(task);
    await way.put(keyIn(task, 'pack-1.json', 1_000_000_000), FIRST);
    const result = layout.result(task.job_id, task.fence);
    await expect(way.put(result, FIRST)).rejects.toBeInstanceOf(BadFormat);
    await expect(way.put(result, randomBytes(2 * MIB))).rejects.toThrow(/larger than/);
    await way.put(result, Buffer.from('{"format":1,"result":7}'));
    const bytes = Buffer.alloc(MOST_PIECE_BYTES + 1);
    await expect(link.putPiece({ task, key: keyIn(task), number: 1, bytes })).rejects.toBeInstanceOf(
      MessageRefused,
    );
    await rig.worker.finish(task);
    await expect(way.put(keyIn(task), FIRST)).rejects.toThrow(/attempt is over/);
  });

  it('a manifest only if it is whole, its own, and of its own packs', async () => {
    const [task, other] = [await rig.run(), await rig.run()];
    const way = await rig.connect(task);
    const [key, good] = manifestOf(task, 1, [1]);
    const foreign = {
      kind: 'single' as const,
      key: `../../${other.job_id}/checkpoints/${other.fence}-1/pack-1.zip`,
      bytes: 1,
      offset: 0,
    };
    for (const bad of [
      good.subarray(0, -9),
      manifestOf(task, 2, [1])[1],
      manifestOf(task, 1, [1], { job_id: other.job_id })[1],
      manifestOf(task, 1, [], { packs: [foreign] })[1],
    ]) {
      await expect(way.put(key, bad)).rejects.toBeInstanceOf(BadFormat);
    }
    expect(await rig.store.size(key)).toBeNull();
    await expect(rig.worker.link.grantParts({ task, key, first: 1, count: 1 })).rejects.toThrow(
      /through the API/,
    );
    await way.put(key, good);

    const packs = Array.from({ length: 15_000 }, () => 1);
    const [secondKey, inPieces] = manifestOf(task, 2, packs);
    await way.put(secondKey, inPieces);
    expect(way.seen).toContain('putPiece');
    await expect(way.put(keyIn(task, 'manifest.json', 3), inPieces)).rejects.toBeInstanceOf(BadFormat);
    expect(await rig.store.size(keyIn(task, 'manifest.json', 3))).toBeNull();
  });
});

describe('a stored object never changes', () => {
  /** Each sends the bytes, and gives what makes the object of them through the given control plane. */
  const WAYS = {
    async whole(task: Task, key: string, bytes: Buffer) {
      return (api: Api) => linkTo({ ...api, token: rig.token }).putObject({ task, key, bytes });
    },
    async pieces(task: Task, key: string, bytes: Buffer) {
      await rig.worker.link.putPiece({ task, key, number: 1, bytes });
      return completion(task, key, { kind: 'pieces', count: 1, sha256: sha256Hex(bytes) });
    },
    async parts(task: Task, key: string, bytes: Buffer) {
      const { upload_id, urls } = await grantPart(task, key);
      const etag = (await fetch(urls[0], { method: 'PUT', body: bytes })).headers.get('etag') as string;
      return completion(task, key, { kind: 'parts', upload_id, etags: [etag] });
    },
  };
  const PAIRS = Object.keys(WAYS).flatMap((one) => Object.keys(WAYS).map((two) => [one, two]));

  function completion(task: Task, key: string, sent: Sent) {
    return (api: Api) => linkTo({ ...api, token: rig.token }).completeUpload({ task, key, size: 5, sent });
  }

  async function grantPart(task: Task, key: string, upload_id?: string) {
    const reply = await rig.worker.link.grantParts({ task, key, upload_id, first: 1, count: 1 });
    if (reply.status !== 'done') throw new Error(reply.status);
    return reply;
  }

  it('through a second upload, though Redis no longer knows of the first', async () => {
    const task = await rig.run();
    for (const [index, [one, two]] of PAIRS.entries()) {
      const key = keyIn(task, `pack-${index + 1}.zip`);
      const first = await WAYS[one](task, key, FIRST);
      await until(async () => (await first(rig.admin)).state === 'stored', 'the first upload');
      expect(await rig.redis.keys(`baton:write:${key}`)).toEqual([]);
      await (await WAYS[two](task, key, OTHER))(rig.second).catch((error) =>
        expect(error).toBeInstanceOf(StoreRefused),
      );
      expect(await rig.holds(key, FIRST), `${one}, then ${two}`).toBe(true);
    }
  });

  it('through two completions at once', async () => {
    const task = await rig.run();
    for (const [index, [one, two]] of PAIRS.entries()) {
      const key = keyIn(task, `pack-${index + 1}.zip`);
      const rivals = [await WAYS[one](task, key, FIRST), await WAYS[two](task, key, OTHER)];
      const contents = new Set<string>();
      const push = async (side: number) => {
        for (let round = 0; round < 3; round++) {
          await rivals[side]([rig.admin, rig.second][side]).catch(() => {});
          await readObject(rig.store, key).then(
            (bytes) => contents.add(String(bytes)),
            () => {},
          );
        }
      };
      await Promise.all([push(0), push(1)]);
      expect(contents.size, `${one} against ${two}`).toBeLessThanOrEqual(1);
    }
  });

  it('through a write that outlives its turn', async () => {
    const task = await rig.run();
    const [key, secondKey] = [keyIn(task), keyIn(task, 'pack-2.zip')];
    const slow = await grantPart(task, key);
    // What a frozen control plane leaves in Redis once its turn has lapsed.
    await rig.redis.hset(`baton:write:${key}`, { content: `upload ${slow.upload_id}`, writer: 'frozen' });
    await rig.redis.hset(`baton:write:${secondKey}`, {
      content: `sha256 ${sha256Hex(FIRST)}`,
      writer: 'frozen',
    });
    const etag = (await fetch(slow.urls[0], { method: 'PUT', body: FIRST })).headers.get('etag') as string;

    const way = await rig.connect(task);
    await way.put(key, OTHER);
    expect(await rig.store.presigner?.completeUpload(key, slow.upload_id, [etag])).toBe(false);
    await expect(way.put(secondKey, OTHER)).rejects.toThrow(/never change/);
    expect(await (await WAYS.parts(task, secondKey, OTHER))(rig.admin)).toMatchObject({ state: 'lost' });
    await way.put(secondKey, FIRST);
  });

  it("through a replayed URL, a URL for reading, or another key's upload", async () => {
    const task = await rig.run();
    const [key, bytes] = [keyIn(task), randomBytes(MIB)];
    const way = await rig.connect(task);
    await way.put(key, bytes);
    await way.read(key);
    for (const { origin, path } of way.s3Requests)
      expect((await fetch(`${origin}${path}`, { method: 'PUT', body: OTHER })).ok, path).toBe(false);
    const { upload_id } = await grantPart(task, keyIn(task, 'pack-2.zip'));
    await expect(grantPart(task, key, upload_id)).rejects.toThrow();
    expect(await rig.holds(key, bytes)).toBe(true);
  });
});
