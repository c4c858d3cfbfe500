import type { Fenced } from '../../../shared/protocol/task.js';
import { SMALL_OBJECT_BYTES, type UploadState } from '../../../shared/protocol/transfers.js';
import { pause } from '../../../shared/runtime/waiting.js';
import { type ObjectAccess, ObjectMissing, StoreAway } from '../../../shared/storage/store.js';
import { chunksOf, consuming } from '../../../shared/storage/streams.js';
import { BodyReader } from './body-reader.js';
import { PartsToS3, piecesToApi } from './destinations.js';
import { withOwnSignal } from './own-signal.js';
import { S3Fault } from './presigned.js';
import { ResumableUpload } from './resumable-upload.js';
import type { S3Reach } from './s3-reach.js';
import type { SendWindow } from './send-window.js';
import { granted, retrying, type TransferContext } from './transfer-context.js';

const LONGEST_POLL_PAUSE_MS = 500;

class UploadLost extends StoreAway {
  constructor(key: string) {
    super(`the store has lost what was sent of ${key}`);
  }
}

/** `put` for one attempt. After StoreAway, a put of the same key goes on from what has arrived. */
export function uploader(context: TransferContext, reach: S3Reach, window: SendWindow): ObjectAccess['put'] {
  const { link, task } = context;
  const unfinished = new Map<string, ResumableUpload>();
  const throughApi = (key: string): ResumableUpload =>
    new ResumableUpload(piecesToApi(context, window, key), context, window);

  /** Not awaited, since the link may be down. The sweep removes whatever this misses. */
  function discard(key: string): void {
    const { isDirect = true, uploadId } = unfinished.get(key)?.destination ?? {};
    unfinished.delete(key);
    if (uploadId || !isDirect) link.discardUpload({ task, key, upload_id: uploadId }).catch(() => {});
  }

  async function untilStored(
    key: string,
    ask: () => Promise<Fenced<{ state: UploadState }>>,
    signal: AbortSignal,
  ): Promise<void> {
    for (let pauseMs = 25; ; pauseMs = Math.min(2 * pauseMs, LONGEST_POLL_PAUSE_MS)) {
      const { state } = await retrying(() => granted(ask()), context, signal);
      if (state === 'stored') return;
      if (state === 'lost') throw new UploadLost(key);
      await pause(pauseMs, signal);
    }
  }

  /** Undefined for an object that fits in one message. */
  async function uploadFor(
    key: string,
    body: BodyReader,
    sizeHint: number | undefined,
    signal: AbortSignal,
  ): Promise<ResumableUpload | undefined> {
    if (!(await body.exceeds(SMALL_OBJECT_BYTES))) return undefined;
    const earlier = unfinished.get(key);
    // Going on means reading all that was sent once more, which is wasted while the outage lasts.
    if (earlier) await granted(link.grantProbe({ task }, signal));
    if (earlier && !earlier.destination.isDirect) return earlier;
    // The control plane checks everything but a pack before it is stored.
    if (key.endsWith('.zip') && (await retrying(() => reach.isReachable(context, signal), context, signal)))
      return earlier ?? new ResumableUpload(new PartsToS3(context, reach, key, sizeHint), context, window);
    discard(key);
    return (await body.exceeds(window.pieceBytes)) ? throughApi(key) : undefined;
  }

  async function store(
    key: string,
    body: BodyReader,
    sizeHint: number | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    const upload = await uploadFor(key, body, sizeHint, signal);
    if (!upload) {
      const bytes = body.rest();
      const put = () => link.putObject({ task, key, bytes }, signal);
      // A small one, such as a manifest, does not queue behind other attempts' parts.
      const isSmall = bytes.length <= SMALL_OBJECT_BYTES;
      return untilStored(key, isSmall ? put : () => window.run(bytes.length, put, signal), signal);
    }
    unfinished.set(key, upload);
    const whole = await upload.send(body, signal);
    await untilStored(key, () => link.completeUpload({ task, key, ...whole }, signal), signal);
    unfinished.delete(key);
  }

  /** Decides what the next put of this key starts from, and gives the error to throw. */
  function afterFailure(key: string, error: unknown): unknown {
    if (error instanceof S3Fault) reach.doubt();
    const isLost = error instanceof UploadLost || error instanceof ObjectMissing;
    if (!isLost) {
      if (!(error instanceof StoreAway)) discard(key);
      return error;
    }
    // Pieces are simply replaced, and a late discard would delete the new ones.
    if (unfinished.get(key)?.destination.isDirect) discard(key);
    unfinished.set(key, throughApi(key));
    return new UploadLost(key);
  }

  return (key, body, options = {}) =>
    consuming(body, async () => {
      const { signal, end } = withOwnSignal(options.signal);
      const sizeHint = Buffer.isBuffer(body) ? body.length : options.sizeHint;
      try {
        await store(key, new BodyReader(chunksOf(body, signal)), sizeHint, signal);
      } catch (error) {
        throw afterFailure(key, signal.aborted ? signal.reason : error);
      } finally {
        end();
      }
    });
}
