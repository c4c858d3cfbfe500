import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { Baton } from '../../../shared/client/baton.js';
import { percentEncoded } from '../../../shared/contracts/file-urls.js';
import type { FileList } from '../../../shared/contracts/files.js';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import { nameFromBytes } from '../../../shared/runtime/file-names.js';
import { KIB, MIB } from '../../../shared/runtime/units.js';
import { errorOf } from '../../support/api.js';
import { filesIn, flipByte, SCRIPT_PRELUDE } from '../../support/checkpoint-rig.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { startCountingApi } from '../../support/counting-api.js';
import { tempFolder } from '../../support/temp-folder.js';

const ODD_NAMES = [
  'caf\udce9\udcff.bin',
  '100% #1?.txt',
  '%2e%2e',
  'back\\slash',
  'line\r\nbreak',
  '[a]*{b,c}.txt',
  'quote"\'; é+😀',
];
const LARGE = 9 * MIB;
const SCRIPT = `${SCRIPT_PRELUDE}
for name in ${JSON.stringify(ODD_NAMES)}:
    save('odd/' + name, os.fsencode(name))
for n in range(40):
    save(f'samples/{n:02}.bin', bytes([n]) * 50_000)
save('step-2/model.pt', bytes(range(256)) * ${LARGE / 256})
save('step-2/head.pt', bytes(range(256)) * ${MIB / 128})
save('step-2/config.json', '{"layers": 2}')
for name in ['report.html', 'plot.svg', 'plot.png']:
    save(name, '<script>alert(1)</script>')
save('empty', '')
os.symlink('step-2', 'latest')
os.symlink(os.path.abspath('latest/config.json'), 'best.json')
os.symlink('/etc/passwd', 'absolute')
os.symlink('latest/../..', 'up')
os.symlink('loop', 'loop')
`;

let cluster: Cluster;
let api: Awaited<ReturnType<typeof startCountingApi>>;
let id: string;

beforeAll(async () => {
  cluster = await startCluster();
  api = await startCountingApi(cluster);
  id = await cluster.submit(SCRIPT);
  await cluster.untilJob(id, 'COMPLETED');
});
afterAll(async () => {
  await api?.close();
  await cluster?.stop();
});

const list = (query: string, job = id) => api.json<FileList>('GET', `/jobs/${job}/files?${query}`);
const pathsOf = async (query: string) => (await list(query)).files.map(({ path }) => path);
const get = (path: string, headers = {}, method = 'GET') =>
  api.fetch(`/jobs/${id}/files/${percentEncoded(path)}`, { headers, method });
const bytesOf = async (answer: Response | Promise<Response>) =>
  Buffer.from(await (await answer).arrayBuffer());

/** Unlike fetch, this sends the path as it is. */
function statusOf(rest: string): Promise<number | undefined> {
  const headers = api.token ? { authorization: `Bearer ${api.token}` } : {};
  return new Promise((resolve, reject) => {
    request(api.url, { path: `/jobs/${id}/files/${rest}`, headers }, (answer) =>
      resolve(answer.resume().statusCode),
    )
      .on('error', reject)
      .end();
  });
}

describe('the list', () => {
  it('has files and links to files, by path', async () => {
    const { files, total, next_cursor } = await list('');
    const paths = files.map(({ path }) => path);
    expect(paths).toEqual(paths.toSorted());
    expect([total, files.length, next_cursor]).toEqual([55, 55, null]);
    expect(files[0]).toMatchObject({
      path: 'best.json',
      size: 13,
      sha256: sha256Hex('{"layers": 2}'),
      link: 'step-2/config.json',
    });
  });

  it('takes globs, a path as it is listed, and a link to a folder that a glob spells out', async () => {
    expect(await pathsOf('glob=*.pt&glob=/empty')).toEqual(['empty', 'step-2/head.pt', 'step-2/model.pt']);
    expect(await pathsOf('glob=latest/*.json')).toEqual(['latest/config.json']);
    expect(await pathsOf('glob=up/*')).toEqual([]);
    for (const name of ODD_NAMES)
      expect(await pathsOf(`glob=odd/${percentEncoded(name)}`)).toEqual([`odd/${name}`]);
    expect(await errorOf(api.fetch(`/jobs/${id}/files?glob=../*`))).toMatchObject({ status: 400 });
  });

  it('stays on its checkpoint from page to page', async () => {
    const gates = tempFolder();
    const job = await cluster.submit({
      env: { GATES: gates },
      checkpoint_mode: 'explicit',
      training_script: `${SCRIPT_PRELUDE}\nsave('b', 1); save('c', 1); commit(); wait_for('go'); save('a', 1); commit(); wait_for('end')`,
    });
    await cluster.untilJob(job, ({ checkpoint }) => checkpoint);
    const first = await list('limit=1', job);
    writeFileSync(join(gates, 'go'), '');
    const { checkpoint } = await cluster.untilJob(job, (now) => now.checkpoint?.id !== first.checkpoint);
    expect(await list(`cursor=${first.next_cursor}`, job)).toMatchObject({
      checkpoint: first.checkpoint,
      files: [{ path: 'c' }],
      next_cursor: null,
    });
    const mixed = api.fetch(`/jobs/${job}/files?cursor=${first.next_cursor}&checkpoint=${checkpoint?.id}`);
    expect(await errorOf(mixed)).toMatchObject({ status: 400 });
    expect((await api.fetch(`/jobs/${job}/files/a?checkpoint=${first.checkpoint}`)).status).toBe(404);
    await cluster.ok('DELETE', `/jobs/${job}`);
  });
});

describe('one file', () => {
  it.each(ODD_NAMES)('may be called %j', async (name) => {
    const answer = await get(`odd/${name}`);
    expect(answer.headers.get('content-disposition')).toMatch(
      /^attachment; filename="[\w.-]+"; filename\*=UTF-8''[\w.%-]+$/,
    );
    expect(nameFromBytes(await bytesOf(answer))).toBe(name);
  });

  it('is found through links that stay inside', async () => {
    for (const path of ['best.json', 'latest/config.json'])
      expect(await (await get(path)).text()).toBe('{"layers": 2}');
    expect(await bytesOf(get('empty'))).toHaveLength(0);
    for (const path of ['loop', 'latest', 'step-2', 'empty/below', 'missing'])
      expect(await errorOf(get(path)), path).toMatchObject({ status: 404, code: 'file_not_found' });
  });

  it.each([
    '../logs',
    'a/../../x',
    '%2e%2e/x',
    '..%2Fx',
    '/etc/passwd',
    '%2Fetc%2Fpasswd',
    'a%00',
    '%zz',
    'absolute',
    'up/x',
  ])('is refused as %s', async (rest) => expect(await statusOf(rest)).toBe(400));

  it('is never a page', async () => {
    const types = {
      'report.html': 'application/octet-stream',
      'plot.svg': 'application/octet-stream',
      'plot.png': 'image/png',
    };
    for (const [name, type] of Object.entries(types)) {
      expect(Object.fromEntries((await get(name)).headers)).toMatchObject({
        'content-type': type,
        'content-disposition': `attachment; filename="${name}"`,
        'content-security-policy': "default-src 'none'; sandbox",
        'x-content-type-options': 'nosniff',
      });
    }
  });

  it.each([
    ['step-2/config.json', 'bytes=2-7', 2, 8, true],
    ['step-2/head.pt', 'bytes=-300', 2 * MIB - 300, 2 * MIB, true],
    ['step-2/model.pt', 'bytes=7-', 7, LARGE, false],
    ['step-2/model.pt', 'bytes=0-99999999999', 0, LARGE, true],
  ])('%s honours %s', async (path, range, start, end, isVerified) => {
    const whole = await bytesOf(get(path));
    const part = await get(path, { range, 'if-range': `"${sha256Hex(whole)}"` });
    expect([part.status, part.headers.get('content-range'), part.headers.get('baton-verified')]).toEqual([
      206,
      `bytes ${start}-${end - 1}/${whole.length}`,
      String(isVerified),
    ]);
    expect((await bytesOf(part)).equals(whole.subarray(start, end))).toBe(true);
  });

  it('answers other conditions as HTTP says', async () => {
    const path = 'step-2/config.json';
    const beyond = await get(path, { range: 'bytes=13-' });
    expect([beyond.status, beyond.headers.get('content-range')]).toEqual([416, 'bytes */13']);
    for (const headers of [
      { range: 'bytes=1-', 'if-range': '"old"' },
      { range: 'bytes=5-2' },
      { range: 'bytes=0-1,4-5' },
    ])
      expect((await get(path, headers)).status).toBe(200);
    const head = await get(path, {}, 'HEAD');
    expect(head.headers.get('content-length')).toBe('13');
    expect((await get(path, { 'if-none-match': head.headers.get('etag') })).status).toBe(304);
  });
});

it('the store serves little more than what was asked for', async () => {
  const costs: [() => Promise<Response>, number][] = [
    [() => api.fetch(`/jobs/${id}/files`), 0],
    [() => get('step-2/model.pt', {}, 'HEAD'), 0],
    [() => get('samples/17.bin'), 50_000],
    [() => get('step-2/head.pt'), 2 * MIB],
    [() => get('step-2/model.pt', { range: 'bytes=5000000-5000999' }), 1000],
    [() => api.fetch(`/jobs/${id}/artifact?glob=samples/?3.bin&glob=head.pt`), 200_000 + 2 * MIB],
  ];
  for (const [ask, bytes] of costs) {
    const overhead = (await api.costOf(() => bytesOf(ask()))) - bytes;
    expect(overhead, String(ask)).toBeGreaterThanOrEqual(0);
    expect(overhead, String(ask)).toBeLessThan(24 * KIB);
  }
});

describe('the client', () => {
  const handle = () => new Baton({ url: api.url, token: api.token, retrySeconds: 0 }).job(id);

  it('lists, reads and saves files of any name', async () => {
    const files = await handle().files({ glob: 'odd' });
    expect(files.map(({ path }) => path)).toEqual(ODD_NAMES.map((name) => `odd/${name}`).sort());
    const folder = tempFolder();
    for (const name of ODD_NAMES) {
      expect(nameFromBytes(await handle().readFile(`odd/${name}`))).toBe(name);
      await handle().downloadFile(`odd/${name}`, folder);
    }
    expect(Object.keys(await filesIn(folder)).sort()).toEqual(ODD_NAMES.toSorted());
    await expect(handle().downloadFile('odd/%2e%2e', folder)).rejects.toThrow(/exists/);
    await expect(handle().readFile('../logs')).rejects.toThrow(/no path inside/);
  });

  it('downloads only what matches, with links as files', async () => {
    const folder = tempFolder();
    await handle().download(folder, { only: ['best.json', 'odd/caf\udce9*'] });
    expect(await filesIn(folder)).toEqual({
      'best.json': '{"layers": 2}',
      'odd/caf\udce9\udcff.bin': 'caf\xe9\xff.bin',
    });
  });

  it('gives the metrics', async () => {
    const job = new Baton({ url: cluster.url, token: cluster.token }).job(
      await cluster.submit('for n in (1, 2): print(f"step {n} loss {n / 4}")'),
    );
    await job.wait();
    expect((await job.metrics()).metrics.loss).toEqual([
      [1, 0.25],
      [2, 0.5],
    ]);
  });
});

describe('the CLI', () => {
  it('lists files, each on one line', async () => {
    const { stdout } = await cluster.cli(['files', id, 'odd', 'best.json']);
    expect(stdout.trim().split('\n')).toHaveLength(ODD_NAMES.length + 2);
    expect(stdout).toContain('"odd/line\\r\\nbreak"');
    expect(stdout).toContain('best.json -> step-2/config.json');
    const json = await cluster.cli(['files', id, 'empty', '--json']);
    expect(JSON.parse(json.stdout).files).toMatchObject([{ path: 'empty', size: 0 }]);
  });

  it('downloads --only some, and says so if none matches', async () => {
    const folder = tempFolder();
    await cluster.cli(['download', id, folder, '--only', 'plot.*', '--only', 'latest/*.json']);
    expect(Object.keys(await filesIn(folder)).sort()).toEqual(['latest/config.json', 'plot.png', 'plot.svg']);
    const more = await cluster.cli(['download', id, folder, '--only', 'empty', '--only', 'typo']);
    expect([more.code, more.stderr]).toEqual([0, expect.stringMatching(/warning: No file .* "typo"/)]);
    const again = await cluster.cli(['download', id, folder, '--only', 'empty']);
    expect(again.stderr).toContain('empty exists');
    const none = await cluster.cli(['download', id, tempFolder(), '--only', '*.ckpt']);
    expect(none.code).toBe(1);
    expect(none.stderr).toMatch(/No file of job \w+ matches "\*\.ckpt"\. "baton files \w+" lists them/);
  });
});

it('a damaged file never arrives looking whole, and spares those beside it', async () => {
  const root = join(fileURLToPath(cluster.storeUrl), 'jobs', id, 'checkpoints');
  const packs = readdirSync(root, { recursive: true, encoding: 'utf8' }).filter((name) =>
    name.endsWith('.zip'),
  );
  for (const pack of packs.map((name) => join(root, name))) {
    const sample = readFileSync(pack).indexOf(Buffer.alloc(1000, 17));
    flipByte(pack, sample < 0 ? statSync(pack).size - 1000 : sample);
  }
  const damaged = { status: 500, code: 'checkpoint_damaged' };
  expect(await errorOf(get('samples/17.bin'))).toMatchObject(damaged);
  expect(await errorOf(get('step-2/head.pt', { range: 'bytes=0-9' }))).toMatchObject(damaged);
  await expect(bytesOf(get('step-2/model.pt'))).rejects.toThrow();
  expect(await bytesOf(get('samples/18.bin'))).toEqual(Buffer.alloc(50_000, 18));
  const job = new Baton({ url: api.url, token: api.token }).job(id);
  const folder = tempFolder();
  await expect(job.downloadFile('step-2/model.pt', folder)).rejects.toThrow(/SHA-256/);
  expect(readdirSync(folder)).toEqual([]);
});
