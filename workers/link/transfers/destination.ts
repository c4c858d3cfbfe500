import type { Hash } from 'node:crypto';
import type { Sent } from '../../../shared/protocol/transfers.js';
import { StoreAway } from '../../../shared/storage/store.js';

export interface Part {
  /** Counted from 1. */
  number: number;
  chunks: Buffer[];
  length: number;
  digest: Buffer;
}

export interface Sending {
  signal: AbortSignal;
  /** Called once the part, or its last piece, has got a connection. */
  onItsWay(): void;
}

/** Where the parts of one upload go. */
export interface Destination {
  /** `before` is the length with which this part has arrived already, if it has. */
  partBytes(number: number, before: number | undefined): number;
  /** The hash to which the next part is added, given that of the part before. */
  hashAfter(before: Hash | undefined): Hash;
  /** Rides out a cut. Gives the receipt that completing the upload needs of this part. */
  send(part: Part, sending: Sending): Promise<string>;
  describe(receipts: string[]): Sent;
  /** Frees what has arrived. It does not wait, since the link may be down: the sweep removes whatever it misses. */
  discard(): void;
}

/** What has arrived is of no more use. The next try sends the object in pieces, which every store takes. */
export class UploadLost extends StoreAway {
  constructor(key: string) {
    super(`the upload of ${key} must start over`);
  }
}
