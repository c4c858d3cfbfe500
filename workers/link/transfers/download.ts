import type { LimitFunction } from 'p-limit';
import { encodeMessage } from '../../../shared/protocol/framing.js';
import {
  GRANT_LASTS_MS,
  MOST_RANGE_BYTES,
  READ_RANGE_PATH,
  type ReadGrant,
} from '../../../shared/protocol/transfers.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import { noteShortLived } from '../../../shared/runtime/heap.js';
import { readingAhead } from '../../../shared/runtime/loops.js';
import { PromiseCache } from '../../../shared/runtime/promise-cache.js';
import { unlessAborted } from '../../../shared/runtime/waiting.js';
import { type ObjectAccess, StoreAway } from '../../../shared/storage/store.js';
import { pullStream } from '../../../shared/storage/streams.js';
import { withOwnSignal } from './own-signal.js';
import { brokenOff, requestPresigned, S3Fault } from './presigned.js';
import type { S3Reach } from './s3-reach.js';
import {
  asStoreError,
  CONNECTIONS,
  granted,
  notLeased,
  retrying,
  type TransferContext,
} from './transfer-context.js';

/** More than there are connections, so that one late range does not leave them idle. */
const RANGES_AHEAD = CONNECTIONS + 2;
const GRANTS_KEPT = 64;
const PARTIAL_CONTENT = 206;

interface Range {
  key: string;
  start: number;
  end: number;
}

function* rangesOf({ key, start, end }: Range): Generator<Range> {
  for (let at = start; at < end; at += MOST_RANGE_BYTES)
    yield { key, start: at, end: Math.min(at + MOST_RANGE_BYTES, end) };
}

async function* fromS3(
  { api }: TransferContext,
  url: string,
  { start, end }: Range,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  const headers = { range: `bytes=${start}-${end - 1}` };
  const call = { method: 'GET', headers, signal, dispatcher: api.dispatcher };
  const { body } = await requestPresigned(url, call, PARTIAL_CONTENT);
  try {
    yield* body;
  } catch (error) {
    throw brokenOff(url, error);
  }
}

async function* fromApi(
  { api, task }: TransferContext,
  range: Range,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  const message: object = { task, ...range };
  const { headers, body } = await api
    .open(READ_RANGE_PATH, { method: 'POST', body: encodeMessage(message), signal })
    .catch((error) => Promise.reject(asStoreError(error)));
  if (headers['content-type'] !== 'application/octet-stream') {
    const answer = (await body.json().catch(() => null)) as { status?: unknown } | null;
    throw notLeased(answer?.status);
  }
  try {
    yield* body;
  } catch (error) {
    throw new StoreAway(`a download through the API broke off: ${messageOf(error)}`);
  }
}

/** `get` for one attempt. It reads ahead in ranges, each of which goes on from where it was cut. */
export function downloader(
  context: TransferContext,
  reach: S3Reach,
  receiving: LimitFunction,
): ObjectAccess['get'] {
  const { link, task } = context;
  const grants = new PromiseCache<ReadGrant>(GRANTS_KEPT, GRANT_LASTS_MS);
  const grantFor = (key: string, signal: AbortSignal): Promise<ReadGrant> =>
    unlessAborted(
      grants.get(key, () => granted(link.grant({ task, key }))),
      signal,
    );

  /** Gives how many bytes arrived, which is at least one. */
  async function fill(into: Buffer, range: Range, signal: AbortSignal): Promise<number> {
    const { url } = await grantFor(range.key, signal);
    const isDirect = url !== undefined && (await reach.isReachable(context, signal));
    let filled = 0;
    try {
      for await (const chunk of isDirect
        ? fromS3(context, url, range, signal)
        : fromApi(context, range, signal)) {
        // The buffer may be the caller's, who has it back once the download has ended.
        signal.throwIfAborted();
        filled += chunk.copy(into, filled);
        noteShortLived(chunk);
      }
    } catch (error) {
      signal.throwIfAborted();
      if (filled > 0) return filled;
      // The URL may have expired with the control plane's credentials, or the object may be gone.
      if (error instanceof S3Fault && error.isRefusal) grants.forget(range.key);
      if (error instanceof S3Fault) reach.doubt();
      throw error;
    }
    if (filled === 0) throw new StoreAway(`the store gave none of the rest of ${range.key}`);
    if (isDirect) reach.noteSuccess();
    return filled;
  }

  async function fetchRange(
    { key, start, end }: Range,
    room: Buffer | undefined,
    signal: AbortSignal,
  ): Promise<Buffer> {
    signal.throwIfAborted();
    const bytes = room ?? Buffer.allocUnsafeSlow(end - start);
    for (let at = start; at < end; ) {
      at += await retrying(
        () => fill(bytes.subarray(at - start), { key, start: at, end }, signal),
        context,
        signal,
      );
    }
    return bytes;
  }

  return async (key, { range, into, signal: callerSignal } = {}) => {
    const { signal, end: release } = withOwnSignal(callerSignal);
    try {
      const { size, content } = await retrying(() => grantFor(key, signal), context, signal);
      const whole = { key, start: range?.start ?? 0, end: Math.min(range?.end ?? size, size) };
      const small = content === undefined ? undefined : Buffer.from(content, 'base64');
      const roomFor = ({ start, end }: Range) => into?.subarray(start - whole.start, end - whole.start);
      const chunks = readingAhead(rangesOf(whole), RANGES_AHEAD, async (each) =>
        small ? small.subarray(each.start, each.end) : receiving(fetchRange, each, roomFor(each), signal),
      );
      return pullStream(async () => (await chunks.next()).value ?? null, release, callerSignal);
    } catch (error) {
      release();
      throw error;
    }
  };
}
