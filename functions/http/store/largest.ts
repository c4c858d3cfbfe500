/** Keeps only the largest of any number of items. */
export class Largest<T extends { bytes: number }> {
  private kept: T[] = [];

  constructor(private readonly limit: number) {}

  add(item: T): void {
    if (this.kept.push(item) > this.limit * 2) this.kept = this.items();
  }

  /** Largest first. */
  items(): T[] {
    return this.kept.toSorted((a, b) => b.bytes - a.bytes).slice(0, this.limit);
  }
}
