import type { Readable } from 'node:stream';
import { Outage } from '../runtime/errors.js';

export class ObjectMissing extends Error {
  override name = 'ObjectMissing';

  constructor(readonly key: string) {
    super(`the store has no object ${key}`);
  }
}

/** The store cannot be reached, stalls, or is overloaded. */
export class StoreAway extends Outage {
  override name = 'StoreAway';
}

/** The store answered with a refusal that asking again will not change, such as denied access. */
export class StoreRefused extends Error {
  override name = 'StoreRefused';
}

/** The store has no room. The same write may succeed once something has been deleted. */
export class StoreFull extends StoreRefused {
  override name = 'StoreFull';

  constructor(store: string, cause: string) {
    super(
      `${store} is full (${cause}). "baton du" shows what it holds; "baton purge" and "baton gc" free it.`,
    );
  }
}

export interface StoredObject {
  key: string;
  size: number;
}

/** What a put that never finished left behind: a multipart upload, or a temporary file. */
export interface PartialUpload {
  key: string;
  id: string;
  startedAt: Date;
}

export interface ListPartialOptions {
  /**
   * Allows listing the whole bucket on a server that cannot list uploads by prefix. If false, such a server yields
   * none.
   */
  mayScanBucket?: boolean;
}

/** A list of buffers is stored as if they were joined. Buffers may be reused once the put has settled. */
export type Body = Buffer | Buffer[] | Readable;

export interface PutOptions {
  /** About how many bytes a stream holds, so that its parts can be sized. Need not be exact. */
  sizeHint?: number;
  /** It need not survive a power cut, since its reader verifies it and can have it written again. */
  isScratch?: boolean;
  /** Its reader checks it against a hash that is kept elsewhere, so on its way it needs a guard only against accidents. */
  readerVerifies?: boolean;
  signal?: AbortSignal;
}

export interface GetOptions {
  /** Bytes from `start` up to, but not including, `end`. */
  range?: { start: number; end: number };
  /** As long as the range. The store may fill it, and give it as the stream's chunk. See `readInto`. */
  into?: Buffer;
  signal?: AbortSignal;
}

/** Lets a machine that has no credentials move an object's bytes itself. Only S3 can. */
export interface Presigner {
  /** For a GET of the object, or of any range of it. */
  readUrl(key: string): Promise<string>;
  /** Gives the id of a new multipart upload, which `abortPartial` can end. */
  beginUpload(key: string): Promise<string>;
  /** For a PUT of one part, counted from 1. It stops working once the upload is completed or aborted. */
  partUrl(key: string, uploadId: string, number: number): Promise<string>;
  /** Sends a part on that machine's behalf, and gives its ETag. */
  putPart(key: string, uploadId: string, number: number, bytes: Buffer): Promise<string>;
  /** False if the store no longer has the upload or one of these parts. */
  completeUpload(key: string, uploadId: string, etags: string[]): Promise<boolean>;
}

/** For "baton doctor": a bucket with versioning keeps, and bills, what is deleted from it. */
export interface Versioning {
  /** `key` must name an object that was just written. */
  isOn(key: string): Promise<boolean>;
  /** Whether a lifecycle rule deletes old versions. Also false if the rules may not be read. */
  expiresOldVersions(): Promise<boolean>;
  deleteVersionsOf(key: string): Promise<void>;
  /** A lifecycle rule that deletes them, in the form that S3's API takes. */
  readonly lifecycleRule: object;
}

/** Lets a store that bills each request reuse the answers of its checks. See `rationed`. */
export interface Rationing {
  run(name: string, lastsMs: number, check: () => Promise<unknown>): Promise<void>;
}

/**
 * Immutable objects under `/`-separated keys. Every call, and every stream returned, fails with one of the
 * errors above, the signal's reason, or the error of the stream that was given to `put`.
 */
export interface Store {
  /** All or nothing, and durable once it returns. */
  put(key: string, body: Body, options?: PutOptions): Promise<void>;
  get(key: string, options?: GetOptions): Promise<Readable>;
  /** The object's length, or null if there is none. */
  size(key: string): Promise<number | null>;
  /** Every object below a prefix that ends in `/`, in no particular order, but those of one folder together. */
  list(prefix: string): AsyncIterable<StoredObject>;
  /** Keys that do not exist are ignored. */
  delete(keys: string[]): Promise<void>;
  listPartial(prefix: string, options?: ListPartialOptions): AsyncIterable<PartialUpload>;
  abortPartial(upload: PartialUpload): Promise<void>;
  /** Resolves if the store answers within the connect timeout. */
  check(): Promise<void>;
  /** Resolves if it would also take a small write. Where writes are billed, the answer may be minutes old. */
  checkWritable(): Promise<void>;
  readonly presigner?: Presigner | undefined;
  readonly versioning?: Versioning | undefined;
  readonly rationing?: Rationing | undefined;
  close(): void;
}

/** All that an attempt does with the store. */
export type ObjectAccess = Pick<Store, 'get' | 'put'>;
