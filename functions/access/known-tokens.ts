import type { Redis } from '../../shared/queues/redis.js';
import { Outage } from '../../shared/runtime/errors.js';
import type { Backends } from '../state/records/job-records.js';
import { hasRevocation, readToken, type TokenRecord } from '../state/records/tokens.js';
import { readRevocation } from '../state/tokens/read-revocation.js';

interface KnownToken {
  record: TokenRecord;
  revoked: boolean;
  storeAskedAt: number;
}

const ASK_STORE_MS = 5000;
// A pool may have a thousand tokens, and a store bills each question.
const ASK_STORE_OF_MACHINE_MS = 60_000;
const WATCH_MS = 1000;

/**
 * The tokens that this process has met. They come from the store alone, and Redis only speeds up their
 * revocation: a joined worker can write to Redis, and must not be able to make or revive a token there.
 */
class KnownTokens {
  private readonly tokens = new Map<string, KnownToken>();
  private readonly watches = new Map<string, { listeners: Set<() => void>; timer: NodeJS.Timeout }>();

  constructor(private readonly backends: Backends) {}

  /** Revoked or not. */
  async find(tokenId: string): Promise<TokenRecord | undefined> {
    if (!this.tokens.has(tokenId)) {
      const { store } = this.backends;
      const [record, revoked] = await Promise.all([readToken(store, tokenId), hasRevocation(store, tokenId)]);
      if (record && !this.tokens.has(tokenId))
        this.tokens.set(tokenId, { record, revoked, storeAskedAt: performance.now() });
    }
    return this.tokens.get(tokenId)?.record;
  }

  /** Throws an Outage if neither Redis nor the store can tell. */
  async isRevoked(token_id: string): Promise<boolean> {
    const known = this.tokens.get(token_id);
    if (!known || known.revoked) return true;
    const { status } = await readRevocation(this.backends.redis, { token_id }).catch((error) => {
      if (error instanceof Outage) return { status: 'unsure' } as const;
      throw error;
    });
    if (status === 'revoked') return true;
    const askEveryMs = known.record.pool ? ASK_STORE_OF_MACHINE_MS : ASK_STORE_MS;
    if (status === 'unsure') await this.askStore(known);
    else if (performance.now() - known.storeAskedAt > askEveryMs) this.askStore(known).catch(() => {});
    return known.revoked;
  }

  /** For connections that outlast their check. Returns the function that stops watching. */
  onRevoked(tokenId: string, listener: () => void): () => void {
    const watch = this.watches.get(tokenId) ?? {
      listeners: new Set<() => void>(),
      timer: setInterval(() => void this.tellIfRevoked(tokenId), WATCH_MS).unref(),
    };
    this.watches.set(tokenId, watch);
    watch.listeners.add(listener);
    return () => {
      if (!watch.listeners.delete(listener) || watch.listeners.size > 0) return;
      clearInterval(watch.timer);
      this.watches.delete(tokenId);
    };
  }

  private async tellIfRevoked(tokenId: string): Promise<void> {
    if (!(await this.isRevoked(tokenId).catch(() => false))) return;
    for (const listener of this.watches.get(tokenId)?.listeners ?? []) listener();
  }

  private async askStore(known: KnownToken): Promise<void> {
    known.storeAskedAt = performance.now();
    if (await hasRevocation(this.backends.store, known.record.token_id)) known.revoked = true;
  }
}

const byControlPlane = new WeakMap<Redis, KnownTokens>();

export function knownTokens(backends: Backends): KnownTokens {
  const known = byControlPlane.get(backends.redis) ?? new KnownTokens(backends);
  byControlPlane.set(backends.redis, known);
  return known;
}
