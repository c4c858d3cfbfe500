import { Readable } from 'node:stream';
import {
  AbortMultipartUploadCommand,
  ListMultipartUploadsCommand,
  type MultipartUpload,
} from '@aws-sdk/client-s3';
import { MIB } from '../runtime/units.js';
import { unlessAborted } from '../runtime/waiting.js';
import { checkKey, checkPrefix } from './keys.js';
import { RationedChecks } from './rationed-checks.js';
import { checksCrc32, crc32Headers } from './s3-checksums.js';
import type { S3Connection } from './s3-connection.js';
import { S3Deleter } from './s3-delete.js';
import { fillFromObject, streamObject } from './s3-download.js';
import { s3Presigner } from './s3-presigner.js';
import { putInParts, putWhole } from './s3-upload.js';
import { s3Versioning } from './s3-versions.js';
import { elementsOf, textOf } from './s3-xml.js';
import {
  type Body,
  type GetOptions,
  type ListPartialOptions,
  ObjectMissing,
  type PartialUpload,
  type Presigner,
  type PutOptions,
  type Store,
  type StoredObject,
  StoreRefused,
  type Versioning,
} from './store.js';
import { consuming, isInMemory, lengthOf, streamOf } from './streams.js';
import { WriteProbe } from './write-probe.js';

const PROBE_KEY = 'health/probe';
/** The largest body that goes in one request, since a request that is cut is sent again whole. */
const MOST_WHOLE_BYTES = 32 * MIB;
/** Below this, a SHA-256 costs too little to look for a cheaper check. */
const LEAST_CRC_BYTES = 4 * MIB;

/** Objects below one prefix of a bucket, on any server that speaks S3. */
export class S3Store implements Store {
  private readonly probe = new WriteProbe(async () => {
    await putWhole(this.s3, this.locate(PROBE_KEY).Key, [Buffer.from('probe')]);
    // A probe that cannot be deleted is overwritten by the next.
    await this.delete([PROBE_KEY]).catch(() => {});
  });
  private isMinio = false;
  private crcVerdict: Promise<boolean> | undefined;
  private readonly deleter: S3Deleter;
  readonly presigner: Presigner;
  readonly versioning: Versioning;
  readonly rationing = new RationedChecks(() => this.s3.failures);

  constructor(
    private readonly s3: S3Connection,
    private readonly prefix: string,
  ) {
    this.presigner = s3Presigner(s3, (key) => this.locate(key));
    this.versioning = s3Versioning(s3, prefix);
    this.deleter = new S3Deleter(s3);
  }

  put(key: string, body: Body, options: PutOptions = {}): Promise<void> {
    return consuming(body, async () => this.probe.observe(this.upload(this.locate(key).Key, body, options)));
  }

  async get(key: string, { range, into, signal }: GetOptions = {}): Promise<Readable> {
    if (range && range.end <= range.start) {
      // HTTP has no way to ask for an empty range.
      if ((await this.size(key)) === null) throw new ObjectMissing(key);
      return Readable.from([]);
    }
    const names = { key, inBucket: this.locate(key).Key };
    const filled = range && into && (await fillFromObject(this.s3, names, range.start, into, signal));
    return filled ? streamOf(filled) : streamObject(this.s3, names, { range, signal });
  }

  async size(key: string): Promise<number | null> {
    const call = { method: 'HEAD', key: this.locate(key).Key } as const;
    const head = async (): Promise<number> =>
      Number(
        (await this.s3.request(() => this.s3.requests.send(call), { key })).headers['content-length'] ?? 0,
      );
    // The answer to HEAD has no body. A listing tells a missing bucket, and mends a wrong region or stale credentials.
    return head()
      .catch(async (error) => {
        if (error instanceof ObjectMissing || error instanceof StoreRefused) await this.check();
        return error instanceof StoreRefused ? head() : Promise.reject(error);
      })
      .catch((error) => (error instanceof ObjectMissing ? null : Promise.reject(error)));
  }

  async *list(prefix: string): AsyncIterable<StoredObject> {
    const query: Record<string, string> = { 'list-type': '2', prefix: this.prefix + checkPrefix(prefix) };
    for (;;) {
      const page = await this.s3.request(() => this.listPage(query));
      for (const object of elementsOf(page, 'Contents')) {
        const key = textOf(object, 'Key') ?? '';
        // Consoles make such keys to stand for folders.
        if (!key.endsWith('/'))
          yield { key: key.slice(this.prefix.length), size: Number(textOf(object, 'Size') ?? 0) };
      }
      const token = textOf(page, 'NextContinuationToken');
      if (!token) return;
      query['continuation-token'] = token;
    }
  }

  async delete(keys: string[]): Promise<void> {
    await this.deleter.delete(keys.map((key) => this.locate(key).Key));
  }

  async *listPartial(
    prefix: string,
    { mayScanBucket = true }: ListPartialOptions = {},
  ): AsyncIterable<PartialUpload> {
    const wanted = this.prefix + checkPrefix(prefix);
    if (this.isMinio && !mayScanBucket) return;
    for (const asked of new Set([wanted, ''])) {
      let found = false;
      for await (const { Key, UploadId, Initiated = new Date() } of this.multipartUploads(asked)) {
        if (!UploadId || !Key?.startsWith(wanted)) continue;
        found = true;
        yield { key: Key.slice(this.prefix.length), id: UploadId, startedAt: Initiated };
      }
      // MinIO takes a prefix for a whole key, and so finds nothing; without one it lists the whole bucket.
      if (found || !this.isMinio || !mayScanBucket) return;
    }
  }

  async abortPartial({ key, id }: PartialUpload): Promise<void> {
    const input = { ...this.locate(key), UploadId: id };
    await this.s3.request(() =>
      this.s3.client.send(new AbortMultipartUploadCommand(input)).catch((error) => {
        if (error.name !== 'NoSuchUpload') throw error;
      }),
    );
  }

  async check(): Promise<void> {
    const { s3 } = this;
    await s3.within(s3.settings.connectTimeoutMs, undefined, (signal) =>
      s3.listOne(`${this.prefix}health/`, signal),
    );
  }

  checkWritable(): Promise<void> {
    return this.probe.check();
  }

  close(): void {
    this.s3.close();
  }

  private locate(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.s3.bucket, Key: this.prefix + checkKey(key) };
  }

  private async upload(key: string, body: Body, options: PutOptions): Promise<void> {
    if (!isInMemory(body) || lengthOf(body) > MOST_WHOLE_BYTES)
      return putInParts(this.s3, key, body, options);
    const { readerVerifies, signal } = options;
    const isCrcEnough = readerVerifies && lengthOf(body) >= LEAST_CRC_BYTES && (await this.takesCrc(signal));
    return putWhole(this.s3, key, [body].flat(), signal, isCrcEnough ? crc32Headers : undefined);
  }

  /** Whether the server checks a CRC-32. It is asked once, and again only if it gave no answer. */
  private takesCrc(signal: AbortSignal | undefined): Promise<boolean> {
    this.crcVerdict ??= checksCrc32(this.s3, this.locate(PROBE_KEY).Key).then(
      async (verdict) => {
        await this.delete([PROBE_KEY]).catch(() => {});
        return verdict;
      },
      (error) => {
        this.crcVerdict = undefined;
        throw error;
      },
    );
    return signal ? unlessAborted(this.crcVerdict, signal) : this.crcVerdict;
  }

  private async listPage(query: Record<string, string>): Promise<string> {
    const { text } = await this.s3.requests.send({ method: 'GET', query });
    // Any other answer would read as a folder with nothing in it.
    if (!/<\/ListBucket\w*>|<ListBucket[^>]*\/>/.test(text)) throw new Error('its answer is no listing');
    return text;
  }

  private async *multipartUploads(Prefix: string): AsyncIterable<MultipartUpload> {
    let markers = {};
    for (let more = true; more; ) {
      const input = { Bucket: this.s3.bucket, Prefix, ...markers };
      const page = await this.s3.request(() => this.s3.client.send(this.listUploadsCommand(input)));
      yield* page.Uploads ?? [];
      markers = { KeyMarker: page.NextKeyMarker, UploadIdMarker: page.NextUploadIdMarker };
      more = Boolean(page.IsTruncated && page.NextKeyMarker);
    }
  }

  private listUploadsCommand(input: ListMultipartUploadsCommand['input']): ListMultipartUploadsCommand {
    const command = new ListMultipartUploadsCommand(input);
    command.middlewareStack.add(
      (next) => async (args) => {
        const result = await next(args);
        this.isMinio = /minio/i.test(
          (result.response as { headers: { server?: string } }).headers.server ?? '',
        );
        return result;
      },
      { step: 'build' },
    );
    return command;
  }
}
