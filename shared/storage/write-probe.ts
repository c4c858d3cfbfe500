import { StoreRefused } from './store.js';

const SUCCESS_LASTS_MS = 300_000;
const REFUSAL_LASTS_MS = 2000;

/** Whether a store takes writes. It goes by the writes that are made anyway, and seldom makes one of its own. */
export class WriteProbe {
  private answer = Promise.resolve();
  private staleAt = 0;

  constructor(private readonly tryWrite: () => Promise<void>) {}

  /** Settles like the write. After a refusal the next check probes again, since another write may still be taken. */
  async observe(write: Promise<void>): Promise<void> {
    try {
      await write;
      this.remember(Promise.resolve(), SUCCESS_LASTS_MS);
    } catch (error) {
      if (error instanceof StoreRefused) this.staleAt = 0;
      throw error;
    }
  }

  check(): Promise<void> {
    if (performance.now() < this.staleAt) return this.answer;
    const answer = this.tryWrite();
    this.remember(answer, SUCCESS_LASTS_MS);
    answer.catch((error) => this.remember(answer, error instanceof StoreRefused ? REFUSAL_LASTS_MS : 0));
    return answer;
  }

  private remember(answer: Promise<void>, ms: number): void {
    this.answer = answer;
    this.staleAt = performance.now() + ms;
  }
}
