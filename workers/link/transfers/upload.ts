import type { Fenced } from '../../../shared/protocol/task.js';
import { SMALL_OBJECT_BYTES, type UploadState } from '../../../shared/protocol/transfers.js';
import { pause } from '../../../shared/runtime/waiting.js';
import { type ObjectAccess, ObjectMissing, StoreAway } from '../../../shared/storage/store.js';
import { chunksOf, consuming, isInMemory, lengthOf } from '../../../shared/storage/streams.js';
import { BodyReader } from './body-reader.js';
import { UploadLost } from './destination.js';
import { type ExpectedSize, LEAST_PART_BYTES, MultipartUpload } from './multipart-upload.js';
import { withOwnSignal } from './own-signal.js';
import { pieceUpload } from './piece-upload.js';
import { ResumableUpload } from './resumable-upload.js';
import type { S3Reach } from './s3-reach.js';
import type { SendWindow } from './send-window.js';
import { granted, retrying, type TransferContext } from './transfer-context.js';

const LONGEST_POLL_PAUSE_MS = 500;

/** `put` for one attempt. After StoreAway, a put of the same key goes on from what has arrived. */
export function uploader(context: TransferContext, reach: S3Reach, window: SendWindow): ObjectAccess['put'] {
  const { link, task } = context;
  const unfinished = new Map<string, ResumableUpload>();
  const inPieces = (key: string): ResumableUpload => new ResumableUpload(pieceUpload(context, window, key));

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
    size: ExpectedSize,
    signal: AbortSignal,
  ): Promise<ResumableUpload | undefined> {
    if (!(await body.exceeds(SMALL_OBJECT_BYTES))) return undefined;
    const earlier = unfinished.get(key);
    // Going on means reading all that was sent once more, which is wasted while the outage lasts.
    if (earlier) return granted(link.grantProbe({ task }, signal)).then(() => earlier);
    // The control plane checks everything but a pack before it is stored.
    if (key.endsWith('.zip')) {
      const isDirect = await retrying(() => reach.isReachable(context, signal), context, signal);
      if (isDirect || (reach.isStoreS3 && (await body.exceeds(LEAST_PART_BYTES))))
        return new ResumableUpload(new MultipartUpload(context, reach, window, key, size));
    }
    return (await body.exceeds(window.pieceBytes)) ? inPieces(key) : undefined;
  }

  async function store(
    key: string,
    body: BodyReader,
    size: ExpectedSize,
    signal: AbortSignal,
  ): Promise<void> {
    const upload = await uploadFor(key, body, size, signal);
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
    const isLost = error instanceof UploadLost || error instanceof ObjectMissing;
    if (error instanceof StoreAway && !isLost) return error;
    const { destination } = unfinished.get(key) ?? {};
    unfinished.delete(key);
    // Lost pieces are simply replaced, and a late discard would delete the new ones.
    if (!isLost || destination instanceof MultipartUpload) destination?.discard();
    if (!isLost) return error;
    unfinished.set(key, inPieces(key));
    return new UploadLost(key);
  }

  return (key, body, options = {}) =>
    consuming(body, async () => {
      const { signal, end } = withOwnSignal(options.signal);
      const isExact = isInMemory(body);
      const size = { bytes: isExact ? lengthOf(body) : options.sizeHint, isExact };
      try {
        await store(key, new BodyReader(chunksOf(body, signal)), size, signal);
      } catch (error) {
        throw afterFailure(key, signal.aborted ? signal.reason : error);
      } finally {
        end();
      }
    });
}
