import type { Hash } from 'node:crypto';
import type { Sent } from '../../../shared/protocol/transfers.js';
import { unlessAborted } from '../../../shared/runtime/waiting.js';
import { feed, lengthOf } from '../../../shared/storage/streams.js';
import type { BodyReader } from './body-reader.js';
import type { Destination, Part, Sending } from './destination.js';
import { withOwnSignal } from './own-signal.js';
import { CONNECTIONS } from './transfer-context.js';

interface Arrived {
  length: number;
  digest: string;
  receipt: string;
}

/** One object's way to the store. It knows which parts have arrived, so a second try sends only the others. */
export class ResumableUpload {
  private readonly arrived = new Map<number, Arrived>();

  constructor(readonly destination: Destination) {}

  /** Reads the body from its start, and returns when all of it has arrived. */
  async send(body: BodyReader, outer: AbortSignal): Promise<{ size: number; sent: Sent }> {
    const { destination, arrived } = this;
    const { signal, end } = withOwnSignal(outer);
    const sending = new Set<Promise<unknown>>();
    let hash: Hash | undefined;
    let [number, size] = [0, 0];
    try {
      while (await unlessAborted(body.exceeds(0), signal)) {
        const before = arrived.get(++number);
        const chunks = await unlessAborted(body.take(destination.partBytes(number, before?.length)), signal);
        hash = destination.hashAfter(hash);
        await feed(chunks, (bytes) => hash?.update(bytes));
        const part = { number, chunks, length: lengthOf(chunks), digest: hash.copy().digest() };
        size += part.length;
        if (before?.digest === part.digest.toString('hex')) continue;
        // The next part is read only once this one is on its way, which bounds the memory of all uploads together.
        await new Promise<void>((onItsWay) => {
          const request: Promise<unknown> = this.sendPart(part, { signal, onItsWay })
            .catch(end)
            .finally(() => {
              sending.delete(request);
              onItsWay();
            });
          sending.add(request);
        });
        while (sending.size > CONNECTIONS) await Promise.race(sending);
        signal.throwIfAborted();
      }
      await Promise.all(sending);
      signal.throwIfAborted();
    } finally {
      end();
    }
    const receipts = Array.from(
      { length: number },
      (_, index) => (arrived.get(index + 1) as Arrived).receipt,
    );
    return { size, sent: destination.describe(receipts) };
  }

  private async sendPart(part: Part, sending: Sending): Promise<void> {
    this.arrived.delete(part.number);
    const receipt = await this.destination.send(part, sending);
    this.arrived.set(part.number, {
      length: part.length,
      digest: part.digest.toString('hex'),
      receipt,
    });
  }
}
