// Uploads through the API. A piece is too small to be a part on S3, and the next may reach another control plane, so
// each waits in the store as an object of its own until they are joined.
import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import { MOST_PIECE_BYTES } from '../../../shared/protocol/transfers.js';
import { noteShortLived } from '../../../shared/runtime/heap.js';
import { readingAhead } from '../../../shared/runtime/loops.js';
import { outlastOutage } from '../../../shared/runtime/waiting.js';
import { readObject } from '../../../shared/storage/objects.js';
import { ObjectMissing, type Store } from '../../../shared/storage/store.js';
import { PartsLost, type Turn, type Write } from './write-once.js';
import { requireRoom, type Target } from './write-scope.js';

const PIECES_AHEAD = 8;
const TRIES_PER_PIECE = 3;
const KEYS_PER_DELETE = 1000;

interface Pieces {
  count: number;
  sha256: string;
}

/** Where the pieces wait: those of the whole object, or of one of its parts. */
export function piecesOf({ parts }: Target, part?: number): string {
  return part === undefined ? `${parts}pieces/` : `${parts}joining/${part}.`;
}

export async function deleteFolder(store: Store, prefix: string): Promise<void> {
  const keys: string[] = [];
  for await (const { key } of store.list(prefix)) {
    if (keys.push(key) === KEYS_PER_DELETE) await store.delete(keys.splice(0));
  }
  await store.delete(keys);
}

function* numbersUpTo(last: number): Generator<number> {
  for (let number = 1; number <= last; number++) yield number;
}

/** A failure starts the whole copy again, so one broken read is not enough for that. */
function readPiece(store: Store, key: string, signal: AbortSignal): Promise<Buffer> {
  let failures = 0;
  const giveUpInTheEnd = (outage: Error): void => {
    if (++failures === TRIES_PER_PIECE) throw outage;
  };
  return outlastOutage(() => readObject(store, key, signal), signal, giveUpInTheEnd).catch((error) => {
    throw error instanceof ObjectMissing ? new PartsLost() : error;
  });
}

/** Throws PartsLost if one is missing. */
export async function* readPieces(
  store: Store,
  prefix: string,
  count: number,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  const read = (number: number): Promise<Buffer> => readPiece(store, prefix + number, signal);
  for await (const piece of readingAhead(numbersUpTo(count), PIECES_AHEAD, read)) {
    noteShortLived(piece);
    yield piece;
  }
}

/** Throws before it ends unless the pieces have the hash. The worker can replace one at any time. */
async function* contentOf(
  store: Store,
  target: Target,
  pieces: Pieces,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  const hash = createHash('sha256');
  let size = 0;
  for await (const piece of readPieces(store, piecesOf(target), pieces.count, signal)) {
    size += piece.length;
    requireRoom(target, size);
    hash.update(piece);
    yield piece;
  }
  if (hash.digest('hex') !== pieces.sha256) throw new PartsLost();
}

export function joiningPieces(store: Store, target: Target, pieces: Pieces, bytes: number): Write {
  async function* confirmed({ signal, confirm }: Turn): AsyncGenerator<Buffer> {
    yield* contentOf(store, target, pieces, signal);
    await confirm();
  }
  return {
    content: { sha256: pieces.sha256 },
    async run(turn) {
      const { signal } = turn;
      await target.check?.(contentOf(store, target, pieces, signal));
      const body = Readable.from(confirmed(turn), { objectMode: false });
      // Not the worker's figure, which could make the parts on S3 as large as it liked.
      await store.put(target.key, body, { sizeHint: await sizeOfPieces(store, target, bytes), signal });
    },
    matches: async (size) => size === bytes,
    tidy: () => deleteFolder(store, piecesOf(target)),
  };
}

/** The worker's figure is used unchecked only while it is too small to affect the size of the parts on S3. */
async function sizeOfPieces(store: Store, target: Target, claimed: number): Promise<number> {
  if (claimed < MOST_PIECE_BYTES * 10_000) return claimed;
  let total = 0;
  for await (const { size } of store.list(piecesOf(target))) total += size;
  return total;
}

export function writingWhole(store: Store, { key }: Target, bytes: Buffer): Write {
  return {
    content: { sha256: sha256Hex(bytes) },
    run: ({ signal }) => store.put(key, bytes, { signal }),
    matches: async (size) => size === bytes.length && bytes.equals(await readObject(store, key)),
  };
}
