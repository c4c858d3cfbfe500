import pLimit from 'p-limit';
import { randomToken } from '../../shared/contracts/ids.js';
import type { StoredFile } from '../../shared/contracts/submission.js';
import { Outage } from '../../shared/runtime/errors.js';
import { pause } from '../../shared/runtime/waiting.js';
import type { Deps } from '../deps.js';
import type { Caller } from '../route.js';
import { pinBlob } from '../state/blobs/pin-blob.js';
import { type BlobUse, unpinBlob } from '../state/blobs/unpin-blob.js';
import { findBlob } from '../state/records/blobs.js';

const AT_ONCE = 16;
const ASK_AGAIN_MS = 20;

export function deletedMeanwhile(sha256: string): Outage {
  return new Outage(`The blob sha256:${sha256} was deleted during this request, and must be uploaded again`);
}

/** How one request looks at blobs: "baton gc" deletes none of them until the request has ended. */
export class BlobPins {
  private readonly pin = randomToken();
  private readonly pinned = new Set<string>();

  private constructor(
    private readonly deps: Deps,
    private readonly caller: Caller,
  ) {}

  static async during<T>(deps: Deps, caller: Caller, work: (pins: BlobPins) => Promise<T>): Promise<T> {
    const pins = new BlobPins(deps, caller);
    try {
      return await work(pins);
    } finally {
      // A pin that is not released lapses.
      await pins.release().catch(() => {});
    }
  }

  /** Waits for a deletion that is under way. */
  async find(sha256: string): Promise<StoredFile | undefined> {
    const { redis, store, settings } = this.deps;
    const patienceEnds = performance.now() + settings.connectTimeoutMs;
    while ((await pinBlob(redis, { sha256, pin: this.pin })).status === 'being_deleted') {
      if (performance.now() > patienceEnds) throw new Outage(`The blob sha256:${sha256} is being deleted`);
      await pause(ASK_AGAIN_MS);
    }
    this.pinned.add(sha256);
    return findBlob(store, sha256);
  }

  /** Throws unless all are still there. A pin can lapse under a slow request, or be lost with Redis's data. */
  async confirm(): Promise<void> {
    await pLimit(AT_ONCE).map([...this.pinned], async (sha256) => {
      if (!(await this.find(sha256))) throw deletedMeanwhile(sha256);
    });
  }

  async release(use?: BlobUse): Promise<void> {
    const pinned = [...this.pinned];
    this.pinned.clear();
    await pLimit(AT_ONCE).map(pinned, (sha256) =>
      unpinBlob(this.deps.redis, { sha256, pin: this.pin, user: this.caller.name, use }),
    );
  }
}
