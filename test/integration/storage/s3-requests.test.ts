import { randomBytes } from 'node:crypto';
import { createServer, type RequestListener } from 'node:http';
import { connect, createServer as createTcpServer, type Server, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { createServer as createTlsServer } from 'node:tls';
import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { loadSettings } from '../../../shared/config/settings.js';
import { randomToken, sha256Hex } from '../../../shared/contracts/ids.js';
import { KIB, MIB } from '../../../shared/runtime/units.js';
import { listSorted, readInto, readObject } from '../../../shared/storage/objects.js';
import { openStore } from '../../../shared/storage/open-store.js';
import { type Store, StoreAway, StoreRefused } from '../../../shared/storage/store.js';
import { makeCertificate } from '../../support/certificate.js';
import { type S3Front, startS3Front } from '../../support/s3-front.js';
import { startMinio, type TestMinio } from '../../support/servers.js';
import { canHave, MINIO } from '../../support/tools.js';
import { listening } from '../../support/web-proxy.js';

const settings = loadSettings({});
const PACK = randomBytes(4 * MIB);
const trusted = makeCertificate();
process.env.SSL_CERT_FILE = trusted.certFile;
let minio: TestMinio;
let front: S3Front;

async function storeBehind(server: Server, scheme = 'http', network = {}): Promise<Store> {
  const env = { ...minio.env, AWS_ENDPOINT_URL: `${scheme}://127.0.0.1:${(await listening(server)).port}` };
  const store = await openStore(minio.url, { ...settings, ...network }, env);
  onTestFinished(() => {
    store.close();
    server.close();
  });
  return store;
}

const mockStore = (answer: RequestListener, network = {}) =>
  storeBehind(createServer(answer), 'http', network);
const toMinio = (client: Socket) => pipeline(client, connect(minio.port, '127.0.0.1'), client, () => {});

async function expectPackIn(store: Store, start = 0) {
  const room = Buffer.alloc(PACK.length - start);
  expect(await readInto(store, 'pack', start, room)).toBe(room.length);
  expect(room.equals(PACK.subarray(start))).toBe(true);
}

describe.skipIf(!(await canHave(MINIO)))('requests to S3', () => {
  beforeAll(async () => {
    minio = await startMinio();
    front = await startS3Front(minio);
    await (await openStore(minio.url, settings, minio.env)).put('pack', PACK);
  });
  afterEach(() => {
    front.reset();
    vi.useRealTimers();
  });
  afterAll(() => Promise.all([front.stop(), minio.stop()]));

  const open = (prefix = randomToken()) => openStore(`${minio.url}/${prefix}`, settings, front.env);

  it('carry any prefix through URLs and XML', async () => {
    const store = await open(`a b+c&<d>'"%41=?é(*)`);
    await store.put('x&y', Buffer.from('z'));
    expect(await listSorted(store, '')).toEqual([{ key: 'x&y', size: 1 }]);
    expect(String(await readObject(store, 'x&y'))).toBe('z');
    await store.delete(['x&y']);
    expect(await listSorted(store, '')).toEqual([]);
  });

  it("are signed with the server's time if this machine's is wrong", async () => {
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() - 3_600_000 });
    expect(await (await openStore(minio.url, settings, minio.env)).size('pack')).toBe(PACK.length);
  });

  it('follow a listing through its pages, and take no other answer for one', async () => {
    const store = await mockStore(({ url }, response) => {
      const token = new URL(url, 'http://s3').searchParams.get('continuation-token');
      const next = token ? '' : '<NextContinuationToken>a+&amp;=</NextContinuationToken>';
      const page = `<ListBucketResult><Contents><Key>store/${token ? btoa(token) : 'A'}</Key><Size>2</Size></Contents>${next}</ListBucketResult>`;
      response.end(url.includes('portal') ? '<html>Log in</html>' : page);
    });
    expect((await listSorted(store, '')).map(({ key }) => key)).toEqual(['A', btoa('a+&=')]);
    await expect(listSorted(store, 'portal/')).rejects.toBeInstanceOf(StoreAway);
  });

  it('fail on an error that comes with status 200', async () => {
    const store = await mockStore(({ method }, response) =>
      response.end(
        method === 'POST'
          ? '<DeleteResult><Error><Key>a</Key><Code>AccessDenied</Code></Error></DeleteResult>'
          : method === 'PUT'
            ? '<?xml version="1.0"?>\n<Error><Code>InternalError</Code></Error>'
            : '',
      ),
    );
    await expect(store.put('a', Buffer.from('x'))).rejects.toBeInstanceOf(StoreAway);
    await expect(store.delete(['a'])).rejects.toBeInstanceOf(StoreRefused);
  });

  describe('that store a pack', () => {
    const putPack = (store: Store) =>
      store.put('pack', [PACK.subarray(0, 9), PACK.subarray(9)], { readerVerifies: true });
    const checksSent = () =>
      front.requests
        .filter(({ body }) => body.length === PACK.length)
        .map(({ headers }) =>
          headers['x-amz-checksum-crc32'] ? 'crc' : headers['x-amz-content-sha256'].length,
        );

    it('use a CRC where the server checks it, and send again what was damaged', async () => {
      const store = await open();
      front.refuse = ({ body }) => {
        if (body.length === PACK.length && checksSent().length === 1) body[MIB] ^= 1;
        return false;
      };
      await putPack(store);
      await store.put('blob', PACK);
      expect(checksSent()).toEqual(['crc', 'crc', 64]);
      expect((await listSorted(store, '')).map(({ key }) => key)).toEqual(['blob', 'pack']);
      await expectPackIn(store);
    });

    it.each([
      ['does not know', { status: 501, code: 'NotImplemented' }],
      ['miscalculates', { status: 400, code: 'BadDigest' }],
    ])('use SHA-256 where the server %s a CRC', async (_, answer) => {
      front.refuse = ({ headers }) => 'x-amz-checksum-crc32' in headers && answer;
      await putPack(await open());
      expect(checksSent()).toEqual([64]);
    });

    it('use SHA-256 where the server ignores a CRC', async () => {
      const hashes: unknown[] = [];
      const store = await mockStore((request, response) => {
        if (request.url.endsWith('/pack')) hashes.push(request.headers['x-amz-content-sha256']);
        request.resume().on('end', () => response.end());
      });
      await putPack(store);
      expect(hashes).toEqual([sha256Hex(PACK)]);
    });
  });

  describe('that fill a buffer', () => {
    it('use TLS on one connection, and refuse an unknown authority', async () => {
      const [server, connected] = [createTlsServer(trusted, toMinio), vi.fn()];
      const store = await storeBehind(server.on('secureConnection', connected), 'https');
      for (const start of [0, 12_345, PACK.length - 1]) await expectPackIn(store, start);
      expect(connected).toHaveBeenCalledOnce();
      const unknown = await storeBehind(createTlsServer(makeCertificate(), toMinio), 'https');
      await expect(expectPackIn(unknown)).rejects.toThrow(/SSL_CERT_FILE/);
    });

    it('go on from where a connection was cut', async () => {
      const cutting = createTcpServer((client) => {
        const upstream = connect(minio.port, '127.0.0.1');
        client.on('error', () => {}).pipe(upstream);
        upstream.on('data', (chunk) => {
          client.write(chunk);
          if (upstream.bytesRead > 500 * KIB) upstream.destroy();
        });
        upstream.on('close', () => client.end());
      });
      await expectPackIn(await storeBehind(cutting));
    });

    it('take an answer in chunks', async () => {
      const store = await mockStore((_, response) => {
        response.writeHead(206).write(PACK.subarray(0, MIB));
        response.end(PACK.subarray(MIB));
      });
      await expectPackIn(store);
    });

    it('end on a stall, or with the reason of their signal', async () => {
      const stop = new AbortController();
      const halfway: RequestListener = ({ url }, response) =>
        response
          .writeHead(206, { 'content-length': 2, 'content-range': 'bytes 0-1/2' })
          .write('x', () => url.endsWith('stopped') && stop.abort('enough'));
      const impatient = await mockStore(halfway, { stallTimeoutMs: 200, connectTimeoutMs: 400 });
      await expect(readInto(impatient, 'a', 0, Buffer.alloc(2))).rejects.toBeInstanceOf(StoreAway);
      await expect(
        readInto(await mockStore(halfway), 'stopped', 0, Buffer.alloc(2), stop.signal),
      ).rejects.toBe('enough');
    });
  });
});
