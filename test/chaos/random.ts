import { createHash } from 'node:crypto';

/** Seeded choices. Each name has a sequence of its own, so one actor's timing cannot change what another draws. */
export class Random {
  private draws = 0;

  constructor(private readonly name: string) {}

  fork(name: string | number): Random {
    return new Random(`${this.name}/${name}`);
  }

  between(low: number, high: number): number {
    const bits = createHash('sha256')
      .update(`${this.name}#${this.draws++}`)
      .digest()
      .readUInt32BE();
    return low + (bits / 2 ** 32) * (high - low);
  }

  /** Both ends included. */
  whole(low: number, high: number): number {
    return Math.floor(this.between(low, high + 1));
  }

  chance(probability: number): boolean {
    return this.between(0, 1) < probability;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.whole(0, items.length - 1)] as T;
  }

  shuffled<T>(items: readonly T[]): T[] {
    const keyed = items.map((item) => ({ item, key: this.between(0, 1) }));
    return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
  }
}
