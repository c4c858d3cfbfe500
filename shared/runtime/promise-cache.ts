/** The latest few results of a slow look-up. Callers share one that is under way, and a failure is not kept. */
export class PromiseCache<Value> {
  private readonly entries = new Map<string, { value: Promise<Value>; staleAt: number }>();

  constructor(
    private readonly mostEntries: number,
    private readonly lifetimeMs: number,
  ) {}

  get(key: string, lookUp: () => Promise<Value>): Promise<Value> {
    const known = this.entries.get(key);
    const now = performance.now();
    const entry = known && now < known.staleAt ? known : { value: lookUp(), staleAt: now + this.lifetimeMs };
    if (entry !== known) entry.value.catch(() => this.entries.get(key) === entry && this.forget(key));
    // A Map keeps the order of insertion, so its first key is the one used longest ago.
    this.forget(key);
    this.entries.set(key, entry);
    if (this.entries.size > this.mostEntries) this.forget(this.entries.keys().next().value as string);
    return entry.value;
  }

  forget(key: string): void {
    this.entries.delete(key);
  }
}
