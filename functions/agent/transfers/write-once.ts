// An object must never change, and S3 cannot be relied on to refuse a second write. So Redis first binds the key to one
// content, and only then is the store asked whether the object exists. Writers that still overlap write the same bytes.
import { randomToken } from '../../../shared/contracts/ids.js';
import { codeOfFailure, failureWithCode } from '../../../shared/protocol/failures.js';
import type { UploadState } from '../../../shared/protocol/transfers.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import { pause } from '../../../shared/runtime/waiting.js';
import { StoreAway, StoreRefused } from '../../../shared/storage/store.js';
import type { Deps } from '../../deps.js';
import { claimWrite } from '../../state/transfers/claim-write.js';
import { endWrite } from '../../state/transfers/end-write.js';
import type { Target } from './write-scope.js';

/** After this long the worker is told to ask again, well before any proxy gives up on the request. */
const ANSWER_WITHIN_MS = 2000;
/** How long the write of a control plane that has died holds up the next. */
const TURN_MS = 10_000;
const BY_HASH = 'sha256 ';
const BY_UPLOAD = 'upload ';

/** The store no longer has, intact, all that was sent. */
export class PartsLost extends Error {
  override name = 'PartsLost';
}

export interface Turn {
  signal: AbortSignal;
  /** For a long write to call last, before the object appears. Throws if it must not. */
  confirm(): Promise<void>;
}

export interface Write {
  /** A hash that `run` verifies, or a multipart upload, which S3 completes at most once. */
  content: { sha256: string } | { uploadId: string };
  run(turn: Turn): Promise<void>;
  /** Whether an object of this size that exists already is what `run` would write, as far as can be told. */
  matches(size: number): Promise<boolean>;
  /** Frees what was sent, once the object exists. */
  tidy?(): Promise<void>;
}

type Claim = Parameters<typeof claimWrite>[1];

function otherContent(key: string): StoreRefused {
  return new StoreRefused(`${key} has been written with other content, and stored objects never change`);
}

function encodeFailure(error: unknown): string {
  const code = error instanceof PartsLost ? 'lost' : (codeOfFailure(error)?.code ?? 'store_away');
  return JSON.stringify([code, messageOf(error)]);
}

function decodeFailure(failure: string): Error {
  const [code, message] = JSON.parse(failure);
  return failureWithCode(code, message) ?? new PartsLost(message);
}

/** False while it is another writer's turn. */
async function takeTurn(claim: Claim, { redis, store }: Deps): Promise<boolean> {
  let answer = await claimWrite(redis, claim);
  if (answer.status === 'taken' && answer.content.startsWith(BY_UPLOAD)) {
    // Once it is aborted, that upload has either made the object or never will.
    const id = answer.content.slice(BY_UPLOAD.length);
    await store.abortPartial({ key: claim.object, id, startedAt: new Date() });
    answer = await claimWrite(redis, { ...claim, replaces: answer.content });
  }
  if (answer.status === 'failed') throw decodeFailure(answer.failure);
  if (answer.status !== 'taken') return answer.status === 'done';
  // Parts cannot be checked against a hash, but pieces can.
  throw claim.content.startsWith(BY_UPLOAD) ? new PartsLost() : otherContent(claim.object);
}

async function runWithTurn(claim: Claim, write: Write, { redis, store, closing }: Deps): Promise<void> {
  const lost = new AbortController();
  const signal = AbortSignal.any([lost.signal, closing]);
  const overtaken = new StoreAway(`another control plane is writing ${claim.object}`);
  const renew = async (): Promise<void> => {
    if ((await claimWrite(redis, claim)).status !== 'done') lost.abort(overtaken);
  };
  const confirm = async (): Promise<void> => {
    await renew();
    if ((await store.size(claim.object)) !== null) throw overtaken;
    signal.throwIfAborted();
  };
  const renewal = setInterval(() => renew().catch(() => {}), TURN_MS / 4).unref();
  try {
    await write.run({ signal, confirm });
  } catch (error) {
    throw closing.aborted ? new StoreAway('the control plane is shutting down') : error;
  } finally {
    clearInterval(renewal);
  }
}

async function writeUnlessThere(
  claim: Claim,
  write: Write,
  deps: Deps,
  isAwaited: () => boolean,
): Promise<void> {
  const { job_id, rank, object, writer } = claim;
  // If this is lost, the turn lapses.
  const endTurn = (exists: boolean, failure?: string): Promise<unknown> =>
    endWrite(deps.redis, { job_id, rank, object, writer, exists, failure }).catch(() => {});
  let size: number | null;
  try {
    size = await deps.store.size(object);
    if (size === null) await runWithTurn(claim, write, deps);
  } catch (error) {
    await endTurn(false, isAwaited() ? undefined : encodeFailure(error));
    throw error;
  }
  await endTurn(true);
  if (size !== null && !(await write.matches(size))) throw otherContent(object);
  // What this misses is left to the sweep.
  write.tidy?.().catch(() => {});
}

/** A write that takes long goes on after the answer. Any control plane can then tell how it ended. */
export async function writeOnce(
  { jobId, rank, key }: Target,
  write: Write,
  deps: Deps,
): Promise<UploadState> {
  const content =
    'sha256' in write.content ? BY_HASH + write.content.sha256 : BY_UPLOAD + write.content.uploadId;
  const claim = { job_id: jobId, rank, object: key, content, writer: randomToken(), for_ms: TURN_MS };
  const answered = new AbortController();
  try {
    if (!(await takeTurn(claim, deps))) return 'pending';
    return await Promise.race([
      writeUnlessThere(claim, write, deps, () => !answered.signal.aborted).then(() => 'stored' as const),
      pause(ANSWER_WITHIN_MS, answered.signal).then(() => 'pending' as const),
    ]);
  } catch (error) {
    if (error instanceof PartsLost) return 'lost';
    throw error;
  } finally {
    answered.abort();
  }
}
