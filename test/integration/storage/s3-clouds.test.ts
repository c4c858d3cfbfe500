import { createHash, randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { GetObjectCommand } from '@aws-sdk/client-s3';
import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { loadSettings } from '../../../shared/config/settings.js';
import { randomToken } from '../../../shared/contracts/ids.js';
import { MIB } from '../../../shared/runtime/units.js';
import { listSorted, readObject } from '../../../shared/storage/objects.js';
import { openStore } from '../../../shared/storage/open-store.js';
import { createS3Client } from '../../../shared/storage/s3-client.js';
import { startCluster } from '../../support/cluster.js';
import { type Refusal, type S3Front, startS3Front } from '../../support/s3-front.js';
import { startMinio, type TestMinio } from '../../support/servers.js';
import { tempFolder } from '../../support/temp-folder.js';
import { canHave, MINIO } from '../../support/tools.js';
import { until } from '../../support/until.js';

const settings = loadSettings({});
const BYTES = Buffer.from('weights');
const EXPIRED = { status: 400, code: 'ExpiredToken' };
const IRELAND = 'eu-west-1';
const MOVED = { status: 301, code: 'PermanentRedirect', headers: { 'x-amz-bucket-region': IRELAND } };
const MALFORMED = { status: 400, code: 'AuthorizationHeaderMalformed', xml: `<Region>${IRELAND}</Region>` };
const NO_KEYS = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
let minio: TestMinio;
let front: S3Front;

const open = (env: NodeJS.ProcessEnv = {}) =>
  openStore(`${minio.url}/${randomToken()}`, settings, { ...front.env, ...env });

/** The variables that name a machine's AWS files, and nothing else of AWS. */
function awsFiles(config = '') {
  const folder = tempFolder({ config, credentials: '' });
  return {
    ...NO_KEYS,
    ...{ AWS_CONFIG_FILE: join(folder, 'config'), AWS_SHARED_CREDENTIALS_FILE: join(folder, 'credentials') },
    ...{ AWS_PROFILE: undefined, AWS_REGION: undefined, AWS_EC2_METADATA_DISABLED: 'true' },
  };
}

function useEnv(env: NodeJS.ProcessEnv) {
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
}

const keyFile = (id: string) =>
  `[default]\naws_access_key_id=${id}\naws_secret_access_key=s\naws_session_token=t\n`;

describe.skipIf(!(await canHave(MINIO)))('a bucket in a cloud', () => {
  beforeAll(async () => {
    minio = await startMinio();
    front = await startS3Front(minio);
  });
  afterEach(() => {
    front.reset();
    vi.unstubAllEnvs();
  });
  afterAll(() => Promise.all([front.stop(), minio.stop()]));

  describe('outside us-east-1', () => {
    const misdirected = () => front.requests.filter(({ region }) => region !== IRELAND);
    function liesInIreland(refusal: Refusal, config = '') {
      useEnv(awsFiles(config));
      front.refuse = ({ region }) => region !== IRELAND && refusal;
    }

    it.each([
      ['only a profile', MOVED, `[default]\nregion=${IRELAND}\n`, 0],
      ["only Amazon's redirect", MOVED, '', 1],
      ['only the body of an error', MALFORMED, '', 1],
      ['a profile wrongly, and the redirect rightly,', MOVED, '[default]\nregion=us-west-2\n', 1],
    ])('gets each body once when %s names the region', async (_, refusal, config, detours) => {
      liesInIreland(refusal, config);
      const store = await open({ AWS_REGION: undefined });
      await store.put('small', BYTES);
      await store.put('large', Readable.from([Buffer.alloc(9 * MIB)]));
      expect(await readObject(store, 'small')).toEqual(BYTES);
      expect(front.linesLike(/^PUT/)).toHaveLength(3);
      expect(misdirected().map(({ body }) => body.length)).toEqual(Array(detours).fill(0));
    });

    it('gives presigned URLs that work, and sizes, as the first thing that a process does', async () => {
      await (await openStore(minio.url, settings, minio.env)).put('model', BYTES);
      liesInIreland(MALFORMED);
      const fresh = () => openStore(minio.url, settings, { ...front.env, AWS_REGION: undefined });
      const url = await (await fresh()).presigner.readUrl('model');
      expect(await (await fetch(url)).text()).toBe('weights');
      expect(await (await fresh()).size('model')).toBe(BYTES.length);
    });

    it("is read with a job's own keys, and none of the worker's settings", async () => {
      await (await openStore(minio.url, settings, minio.env)).put('rows', BYTES);
      liesInIreland(MOVED, '[default]\nregion=us-west-2\nuse_dualstack_endpoint=true\n');
      useEnv({ AWS_USE_FIPS_ENDPOINT: 'true', AWS_SESSION_TOKEN: 'of-the-worker' });
      const credentials = {
        accessKeyId: minio.env.AWS_ACCESS_KEY_ID,
        secretAccessKey: minio.env.AWS_SECRET_ACCESS_KEY,
      };
      const get = (access: Parameters<typeof createS3Client>[0]) =>
        createS3Client({ ...access, endpoint: front.endpoint }, settings).send(
          new GetObjectCommand({ Bucket: minio.bucket, Key: 'store/rows' }),
        );
      expect(await (await get({ credentials })).Body.transformToString()).toBe('weights');
      front.refuse = () => undefined;
      await expect(get({ credentials: 'anonymous' })).rejects.toMatchObject({ name: 'AccessDenied' });
      expect(front.requests.map(({ region }) => region)).toEqual(['us-east-1', IRELAND, undefined]);
    });
  });

  describe('deletes objects', () => {
    async function expectDeletes() {
      const store = await open();
      for (const key of ['a', 'b', 'c']) await store.put(key, BYTES);
      await store.delete(['a', 'never-there']);
      await store.delete(['b']);
      expect(await listSorted(store, '')).toEqual([{ key: 'c', size: BYTES.length }]);
    }

    it('where a batch needs Content-MD5, and no newer checksum is known', async () => {
      front.refuse = ({ line, headers, body }) =>
        /^POST .*\?delete/.test(line) &&
        (headers['content-md5'] !== createHash('md5').update(body).digest('base64') ||
          Object.keys(headers).some((name) => name.includes('checksum'))) && {
          status: 400,
          code: 'MissingContentMD5',
        };
      await expectDeletes();
      expect(front.linesLike(/^DELETE/)).toEqual([]);
    });

    it.each([
      [400, 'NotImplemented'],
      [400, 'InvalidArgument'],
      [501, 'NotImplemented'],
    ])('where a batch gets %i %s, and asks only once', async (status, code) => {
      front.refuse = ({ line }) =>
        /^POST .*\?delete/.test(line)
          ? { status, code }
          : /never-there/.test(line) && { status: 404, code: 'NoSuchKey' };
      await expectDeletes();
      expect(front.linesLike(/\?delete/)).toHaveLength(1);
    });
  });

  describe('whose credentials expire', () => {
    beforeAll(() => front.acceptAnyKey());
    const expire = (id: string) => {
      front.refuse = ({ accessKey }) => accessKey === id && EXPIRED;
    };

    it.each(['file', 'credential_process'])(
      'gets new ones from a %s, for every kind of request',
      async (source) => {
        const printed = join(tempFolder(), 'printed.json');
        const files = awsFiles(source === 'file' ? '' : `[default]\ncredential_process=cat ${printed}\n`);
        useEnv(files);
        const issue = (AccessKeyId: string) =>
          source === 'file'
            ? writeFileSync(files.AWS_SHARED_CREDENTIALS_FILE, keyFile(AccessKeyId))
            : writeFileSync(
                printed,
                JSON.stringify({
                  Version: 1,
                  AccessKeyId,
                  SecretAccessKey: 's',
                  Expiration: '2099-01-01T00:00:00Z',
                }),
              );
        issue('key0');
        const store = await open(NO_KEYS);
        await store.check();
        const calls = [
          () => store.put('a', BYTES),
          () => readObject(store, 'a'),
          () => store.size('a'),
          () => store.delete(['a']),
        ];
        for (const [index, call] of calls.entries()) {
          expire(`key${index}`);
          await expect(call()).rejects.toThrow(/ExpiredToken.*Renew the AWS credentials/);
          issue(`key${index + 1}`);
          await call();
          expect(front.requests.at(-1).accessKey).toBe(`key${index + 1}`);
        }
      },
    );

    it('says that those in variables cannot be renewed', async () => {
      expire(minio.env.AWS_ACCESS_KEY_ID);
      await expect((await open()).put('a', BYTES)).rejects.toThrow(/AWS_ACCESS_KEY_ID cannot change/);
    });

    it.each([
      ['direct', false],
      ['joined', true],
    ])("completes a %s worker's job when that happens on its final upload", async (_, joined) => {
      const files = awsFiles();
      writeFileSync(files.AWS_SHARED_CREDENTIALS_FILE, keyFile('old'));
      const cluster = await startCluster({ serves: 0, workers: 0, joined: false });
      onTestFinished(() => cluster.stop());
      const env = { ...front.env, ...files, BATON_STORE_URL: `${minio.url}/${randomToken()}` };
      const { url } = await cluster.startServe({ env });
      const joining = { BATON_JOIN_URL: url, BATON_REDIS_URL: undefined, BATON_STORE_URL: undefined };
      await cluster.startWorker({ env: joined ? joining : env });
      let hasExpired = false;
      front.refuse = ({ accessKey, line, body }) => {
        hasExpired ||= /^PUT .*checkpoints/.test(line) && body.length > MIB / 2;
        return hasExpired && accessKey === 'old' && EXPIRED;
      };
      const model = randomBytes(32).toString('hex');
      const training_script = `import os\nopen("output/model", "w").write("${model}")\nopen("output/large", "wb").write(os.urandom(${MIB}))`;
      const id = await cluster.submit({ training_script });
      await until(() => hasExpired, 'the final upload');
      writeFileSync(files.AWS_SHARED_CREDENTIALS_FILE, keyFile('new'));
      expect(await cluster.untilJob(id, 'COMPLETED')).toMatchObject({ epoch: 1 });
      expect(String((await cluster.artifact(id)).model)).toBe(model);
    });
  });
});
