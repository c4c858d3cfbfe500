import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { ApiError } from '../client/errors.js';
import { bodyOf, textOf } from '../client/exchange.js';
import type { JoinLink, LinkCall } from '../client/join-link.js';
import { messageOf } from '../runtime/errors.js';
import { MIB } from '../runtime/units.js';
import { withinTime } from '../runtime/waiting.js';
import { checkKey, checkPrefix } from './keys.js';
import {
  type GetOptions,
  ObjectMissing,
  type PutOptions,
  type Store,
  StoreAway,
  type StoredObject,
  StoreRefused,
} from './store.js';
import { chunksOf, consuming, pullStream } from './streams.js';

// After an upload's last byte the API is silent while its disk catches up.
const SLOWEST_DISK_BYTES_PER_MS = (20 * MIB) / 1000;
const LONGEST_SYNC_MS = 600_000;
// Any other status may be a proxy's, or that of an API that is being set up anew, and is waited out.
const REFUSALS = [400, 403, 413, 422];

function explain(error: unknown, { signal, query }: LinkCall): unknown {
  if (signal?.aborted) return signal.reason;
  if (error instanceof ApiError && error.code === 'object_missing') return new ObjectMissing(`${query?.key}`);
  if (error instanceof ApiError && REFUSALS.includes(error.status)) return new StoreRefused(error.message);
  return new StoreAway(`the store cannot be reached through the API: ${messageOf(error)}`);
}

function forTheSweep(): never {
  throw new StoreRefused('a joined worker cannot delete from the store');
}

/** The control plane's store, as a joined worker reaches it: job data, records and blobs, and no deleting. */
export class ApiStore implements Store {
  constructor(private readonly link: JoinLink) {}

  put(key: string, source: Buffer | Readable, options: PutOptions = {}): Promise<void> {
    return consuming(source, async () => {
      const { signal, sizeHint = Buffer.isBuffer(source) ? source.length : undefined } = options;
      const query = { key: checkKey(key), size_hint: sizeHint && Math.ceil(sizeHint) };
      const serverWaitMs = Math.min(Math.floor((sizeHint ?? 0) / SLOWEST_DISK_BYTES_PER_MS), LONGEST_SYNC_MS);
      let sourceFailure: unknown;
      const body = Readable.from(chunksOf(source, signal), { objectMode: false }).on('error', (error) => {
        sourceFailure = error;
      });
      await this.ask('/object', { method: 'PUT', query, body, serverWaitMs, signal }).catch((error) => {
        throw signal?.aborted ? signal.reason : (sourceFailure ?? error);
      });
    });
  }

  async get(key: string, { range, signal }: GetOptions = {}): Promise<Readable> {
    return this.download('/object', { query: { key: checkKey(key), ...range }, signal });
  }

  async size(key: string): Promise<number | null> {
    return (await this.ask<{ size: number | null }>('/size', { query: { key: checkKey(key) } })).size;
  }

  async *list(prefix: string): AsyncIterable<StoredObject> {
    const input = await this.download('/objects', { query: { prefix: checkPrefix(prefix) } });
    try {
      for await (const line of createInterface({ input })) yield JSON.parse(line);
    } finally {
      input.destroy();
    }
  }

  async check(): Promise<void> {
    const signal = AbortSignal.timeout(this.link.network.connectTimeoutMs);
    await this.ask('', { signal }).catch((error) => {
      throw signal.aborted ? explain('no answer', {}) : error;
    });
  }

  /** Only the control plane can try a write. */
  readonly checkWritable: Store['checkWritable'] = () => this.check();
  readonly delete: Store['delete'] = async () => forTheSweep();
  readonly abortPartial: Store['abortPartial'] = async () => forTheSweep();
  readonly listPartial: Store['listPartial'] = forTheSweep;

  close(): void {}

  private async ask<Answer>(path: string, call: LinkCall): Promise<Answer> {
    try {
      return JSON.parse((await textOf(await this.link.open(`/join/store${path}`, call))) || 'null');
    } catch (error) {
      throw explain(error, call);
    }
  }

  private async download(path: string, call: LinkCall): Promise<Readable> {
    const fail = (error: unknown): never => {
      throw explain(error, call);
    };
    const response = await this.link.open(`/join/store${path}`, call).catch(fail);
    // A slow reader makes the socket quiet too, so only the wait for a chunk is timed.
    response.on('error', () => {}).socket?.setTimeout(0);
    const chunks = bodyOf(response);
    const next = async (): Promise<Buffer | null> =>
      (await withinTime(chunks.next(), this.link.network.stallTimeoutMs, 'it stalls').catch(fail)).value ??
      null;
    return pullStream(next, () => response.destroy(), call.signal);
  }
}
