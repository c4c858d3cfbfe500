import { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { MIB } from '../runtime/units.js';
import { unlessAborted } from '../runtime/waiting.js';
import type { Body } from './store.js';

const BYTES_PER_TURN = 2 * MIB;

export function isInMemory(body: Body): body is Buffer | Buffer[] {
  return Buffer.isBuffer(body) || Array.isArray(body);
}

export function lengthOf(body: Buffer | Buffer[]): number {
  return [body].flat().reduce((sum, { length }) => sum + length, 0);
}

/** The same bytes, in views of at most this length. None is empty. */
export function slicesOf(body: Buffer | Buffer[], length: number): Buffer[] {
  return [body]
    .flat()
    .flatMap((bytes) =>
      Array.from({ length: Math.ceil(bytes.length / length) }, (_, index) =>
        bytes.subarray(index * length, (index + 1) * length),
      ),
    );
}

/** Passes a body to a hash. It pauses now and then, so that a large one never holds up a heartbeat. */
export async function feed(body: Buffer[], take: (bytes: Buffer) => void): Promise<void> {
  let sincePause = 0;
  for (const slice of slicesOf(body, BYTES_PER_TURN)) {
    if (sincePause >= BYTES_PER_TURN) sincePause = await nextTurn(0);
    take(slice);
    sincePause += slice.length;
  }
}

/** The chunks of a body given to `put`. An abort ends the wait even if the body has gone quiet. */
export async function* chunksOf(body: Body, signal?: AbortSignal): AsyncGenerator<Buffer> {
  signal?.throwIfAborted();
  if (isInMemory(body)) return yield* [body].flat();
  const chunks = body[Symbol.asyncIterator]();
  for (;;) {
    const next = await (signal ? unlessAborted(chunks.next(), signal) : chunks.next());
    if (next.done) return;
    yield typeof next.value === 'string' ? Buffer.from(next.value) : next.value;
  }
}

/** Runs a `put`. An early error of its body waits to be read, and a failed put ends the body. */
export async function consuming(body: Body, put: () => Promise<void>): Promise<void> {
  if (isInMemory(body)) return put();
  body.on('error', () => {});
  try {
    await put();
  } catch (error) {
    body.destroy();
    throw error;
  }
}

export function streamOf(bytes: Buffer): Readable {
  return Readable.from(bytes.length > 0 ? [bytes] : []);
}

/** A stream that calls `next` only when its reader wants more, and `release` however it ends. */
export function pullStream(
  next: () => Promise<Buffer | null>,
  release: () => void,
  signal?: AbortSignal,
): Readable {
  const onAbort = (): void => void stream.destroy(signal?.reason);
  const stream = new Readable({
    read() {
      next().then(
        (chunk) => this.push(chunk),
        (error) => this.destroy(error),
      );
    },
    destroy(error, done) {
      signal?.removeEventListener('abort', onAbort);
      release();
      done(error);
    },
  });
  // An abort may come before the caller has begun to read; reading then throws it.
  stream.on('error', () => {});
  if (signal?.aborted) onAbort();
  else signal?.addEventListener('abort', onAbort, { once: true });
  return stream;
}
