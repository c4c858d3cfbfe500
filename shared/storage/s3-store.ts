import { Readable } from 'node:stream';
import {
  AbortMultipartUploadCommand,
  GetObjectCommand,
  HeadObjectCommand,
  ListMultipartUploadsCommand,
  ListObjectsV2Command,
  type MultipartUpload,
} from '@aws-sdk/client-s3';
import { noteShortLived } from '../runtime/heap.js';
import { formatDuration } from '../runtime/units.js';
import { checkKey, checkPrefix } from './keys.js';
import { RationedChecks } from './rationed-checks.js';
import type { S3Connection } from './s3-connection.js';
import { S3Deleter } from './s3-delete.js';
import { statusOf } from './s3-errors.js';
import { s3Presigner } from './s3-presigner.js';
import { uploadObject } from './s3-upload.js';
import { s3Versioning } from './s3-versions.js';
import {
  type Body,
  type GetOptions,
  type ListPartialOptions,
  ObjectMissing,
  type PartialUpload,
  type Presigner,
  type PutOptions,
  type Store,
  StoreAway,
  type StoredObject,
  StoreRefused,
  type Versioning,
} from './store.js';
import { consuming, pullStream } from './streams.js';
import { WriteProbe } from './write-probe.js';

const PROBE_KEY = 'health/probe';
const RANGE_NOT_SATISFIABLE = 416;

/** Objects below one prefix of a bucket, on any server that speaks S3. */
export class S3Store implements Store {
  private readonly probe = new WriteProbe(async () => {
    await uploadObject(this.s3, this.locate(PROBE_KEY).Key, Buffer.from('probe'), {});
    // One that stays is overwritten by the next.
    await this.delete([PROBE_KEY]).catch(() => {});
  });
  private isMinio = false;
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
    return consuming(body, async () =>
      this.probe.observe(uploadObject(this.s3, this.locate(key).Key, body, options)),
    );
  }

  async get(key: string, { range, signal }: GetOptions = {}): Promise<Readable> {
    if (range && range.end <= range.start) {
      // HTTP has no way to ask for an empty range.
      if ((await this.size(key)) === null) throw new ObjectMissing(key);
      return Readable.from([]);
    }
    const { stallTimeoutMs } = this.s3.settings;
    const input = { ...this.locate(key), Range: range && `bytes=${range.start}-${range.end - 1}` };
    const body = await this.s3.request(
      () =>
        this.within(stallTimeoutMs, signal, (abortSignal) =>
          this.s3.downloadClient.send(new GetObjectCommand(input), { abortSignal }),
        ).then(
          (answer) => answer.Body as Readable,
          (error) => (statusOf(error) === RANGE_NOT_SATISFIABLE ? Readable.from([]) : Promise.reject(error)),
        ),
      { signal, key },
    );
    body.on('error', () => {});
    const chunks = body[Symbol.asyncIterator]();
    const next = async (): Promise<Buffer | null> => {
      // The clock runs only while the reader is waiting, so a slow reader is never taken for a stall.
      const timer = setTimeout(() => body.destroy(this.timedOut(stallTimeoutMs)), stallTimeoutMs);
      try {
        const { value: chunk, done } = await chunks.next();
        if (done) return null;
        noteShortLived(chunk);
        return chunk;
      } catch (error) {
        throw this.s3.explain(error);
      } finally {
        clearTimeout(timer);
      }
    };
    return pullStream(next, () => body.destroy(), signal);
  }

  async size(key: string): Promise<number | null> {
    const input = this.locate(key);
    const head = async (): Promise<number> =>
      (await this.s3.request(() => this.s3.client.send(new HeadObjectCommand(input)), { key }))
        .ContentLength ?? 0;
    // The answer to HEAD has no body. A listing tells a missing bucket, and mends a wrong region or stale credentials.
    return head()
      .catch(async (error) => {
        if (error instanceof ObjectMissing || error instanceof StoreRefused) await this.check();
        return error instanceof StoreRefused ? head() : Promise.reject(error);
      })
      .catch((error) => (error instanceof ObjectMissing ? null : Promise.reject(error)));
  }

  async *list(prefix: string): AsyncIterable<StoredObject> {
    const input = { Bucket: this.s3.bucket, Prefix: this.prefix + checkPrefix(prefix) };
    let ContinuationToken: string | undefined;
    do {
      const page = await this.s3.request(() =>
        this.s3.client.send(new ListObjectsV2Command({ ...input, ContinuationToken })),
      );
      for (const { Key = '', Size = 0 } of page.Contents ?? []) {
        // Consoles make such keys to stand for folders.
        if (!Key.endsWith('/')) yield { key: Key.slice(this.prefix.length), size: Size };
      }
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken);
  }

  async delete(keys: string[]): Promise<void> {
    await this.deleter.delete(keys.map((key) => this.locate(key).Key));
  }

  async *listPartial(
    prefix: string,
    { mayScanBucket = true }: ListPartialOptions = {},
  ): AsyncIterable<PartialUpload> {
    const wanted = this.prefix + checkPrefix(prefix);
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
    // A listing needs rights to the prefix only, and its refusals come with a reason.
    const input = { Bucket: this.s3.bucket, Prefix: `${this.prefix}health/`, MaxKeys: 1 };
    await this.within(this.s3.settings.connectTimeoutMs, undefined, (signal) =>
      this.s3.request(() => this.s3.client.send(new ListObjectsV2Command(input), { abortSignal: signal }), {
        signal,
      }),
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

  private timedOut(ms: number): StoreAway {
    return new StoreAway(`the store s3://${this.s3.bucket} timed out after ${formatDuration(ms)}`);
  }

  private async within<T>(
    ms: number,
    signal: AbortSignal | undefined,
    send: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const controller = new AbortController();
    const abort = (): void => controller.abort(this.timedOut(ms));
    const timer = setTimeout(abort, ms);
    signal?.addEventListener('abort', abort);
    try {
      return await send(controller.signal);
    } catch (error) {
      throw controller.signal.reason ?? error;
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
    }
  }
}
