import { createHash } from 'node:crypto';
import { noteShortLived } from '../../../shared/runtime/heap.js';
import type { Destination, Sending } from './destination.js';
import type { SendWindow } from './send-window.js';
import { granted, retrying, type TransferContext } from './transfer-context.js';

interface Piece {
  key: string;
  part?: number;
  number: number;
  bytes: Buffer;
}

export async function sendPiece(
  context: TransferContext,
  window: SendWindow,
  piece: Piece,
  { signal, onItsWay }: Sending,
): Promise<void> {
  const send = (): Promise<unknown> => {
    onItsWay();
    return granted(context.link.putPiece({ task: context.task, ...piece }, signal));
  };
  await retrying(() => window.run(piece.bytes.length, send, signal), context, signal);
  // The message was a copy of it.
  noteShortLived(piece.bytes);
}

/** Through the API, in pieces that the control plane joins once it has them all. */
export function pieceUpload(context: TransferContext, window: SendWindow, key: string): Destination {
  return {
    partBytes: (_number, before) => before ?? window.pieceBytes,
    // One hash runs through all the pieces, so the last one's digest is that of the object.
    hashAfter: (before) => before ?? createHash('sha256'),
    async send({ number, bytes, digest }, sending) {
      await sendPiece(context, window, { key, number, bytes }, sending);
      return digest.toString('hex');
    },
    describe: (digests) => ({ kind: 'pieces', count: digests.length, sha256: digests.at(-1) as string }),
    discard: () => void context.link.discardUpload({ task: context.task, key }).catch(() => {}),
  };
}
