import { createHash } from 'node:crypto';
import { noteShortLived } from '../../../shared/runtime/heap.js';
import { lengthOf } from '../../../shared/storage/streams.js';
import type { Destination, Sending } from './destination.js';
import type { SendWindow } from './send-window.js';
import { granted, retrying, type TransferContext } from './transfer-context.js';

interface Piece {
  key: string;
  part?: number;
  number: number;
  chunks: Buffer[];
}

export async function sendPiece(
  context: TransferContext,
  window: SendWindow,
  { chunks, ...piece }: Piece,
  { signal, onItsWay }: Sending,
): Promise<void> {
  const send = (): Promise<unknown> => {
    onItsWay();
    const bytes = chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
    // The message is a copy of it.
    noteShortLived(bytes);
    return granted(context.link.putPiece({ task: context.task, ...piece, bytes }, signal));
  };
  await retrying(() => window.run(lengthOf(chunks), send, signal), context, signal);
}

/** Through the API, in pieces that the control plane joins once it has them all. */
export function pieceUpload(context: TransferContext, window: SendWindow, key: string): Destination {
  return {
    partBytes: (_number, before) => before ?? window.pieceBytes,
    // One hash runs through all the pieces, so the last one's digest is that of the object.
    hashAfter: (before) => before ?? createHash('sha256'),
    async send({ number, chunks, digest }, sending) {
      await sendPiece(context, window, { key, number, chunks }, sending);
      return digest.toString('hex');
    },
    describe: (digests) => ({ kind: 'pieces', count: digests.length, sha256: digests.at(-1) as string }),
    discard: () => void context.link.discardUpload({ task: context.task, key }).catch(() => {}),
  };
}
