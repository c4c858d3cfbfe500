import type { Hash } from 'node:crypto';
import type { Sent } from '../../../shared/protocol/transfers.js';
import { unlessAborted } from '../../../shared/runtime/waiting.js';
import type { BodyReader } from './body-reader.js';
import type { Destination, Part } from './destinations.js';
import { withOwnSignal } from './own-signal.js';
import type { SendWindow } from './send-window.js';
import { CONNECTIONS, retrying, type TransferContext } from './transfer-context.js';

interface Arrived {
  length: number;
  digest: string;
  receipt: string;
}

/** One object's way to the store. It knows which parts have arrived, so a second try sends only the others. */
export class ResumableUpload {
  private readonly arrived = new Map<number, Arrived>();

  constructor(
    readonly destination: Destination,
    private readonly context: TransferContext,
    private readonly window: SendWindow,
  ) {}

  /** Reads the body from its start, and returns when all of it has arrived. */
  async send(body: BodyReader, outer: AbortSignal): Promise<{ size: number; sent: Sent }> {
    const { destination, arrived } = this;
    const { signal, end } = withOwnSignal(outer);
    const sending = new Set<Promise<unknown>>();
    const spare: Buffer[] = [];
    let hash: Hash | undefined;
    let [number, size] = [0, 0];
    try {
      while (await unlessAborted(body.exceeds(0), signal)) {
        const before = arrived.get(++number);
        const length = (!destination.isDirect && before?.length) || destination.partBytes(number);
        const used = spare.pop();
        const buffer = used?.length === length ? used : Buffer.allocUnsafeSlow(length);
        hash = destination.hashAfter(hash);
        const bytes = await unlessAborted(body.fill(buffer, hash), signal);
        const part = { number, bytes, digest: hash.copy().digest() };
        size += bytes.length;
        if (before?.digest === part.digest.toString('hex')) {
          spare.push(buffer);
          continue;
        }
        // The next part is read only once this one is on its way, which bounds the memory of all uploads together.
        await new Promise<void>((onItsWay) => {
          const request: Promise<unknown> = this.sendPart(part, onItsWay, signal)
            .then(() => spare.push(buffer), end)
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

  private async sendPart(part: Part, onItsWay: () => void, signal: AbortSignal): Promise<void> {
    const { length } = part.bytes;
    const send = (): Promise<string> => {
      onItsWay();
      return this.destination.send(part, signal);
    };
    this.arrived.delete(part.number);
    const receipt = await retrying(() => this.window.run(length, send, signal), this.context, signal);
    this.arrived.set(part.number, { length, digest: part.digest.toString('hex'), receipt });
  }
}
