export interface Reading {
  value: number;
  /** Its place among the readings of its name, from 1, across attempts. */
  order: number;
  step: number | undefined;
  epoch: number | undefined;
}

const MOST_BUCKETS = 500;

type Bucket = [low: Reading, high: Reading];

function merged([low, high]: Bucket, [otherLow, otherHigh]: Bucket): Bucket {
  return [otherLow.value < low.value ? otherLow : low, otherHigh.value > high.value ? otherHigh : high];
}

/** One attempt's readings of one name. Many are thinned to the lowest and highest of each run, so spikes stay. */
export class Trace {
  private buckets: Bucket[] = [];
  private bucketSize = 1;
  private count = 0;
  private ends: Reading[] = [];

  constructor(readonly attempt: number) {}

  add(reading: Reading): void {
    this.ends = [this.ends[0] ?? reading, reading];
    if (this.count === MOST_BUCKETS * this.bucketSize) this.halve();
    const open = this.count++ % this.bucketSize === 0 ? undefined : this.buckets.pop();
    this.buckets.push(open ? merged(open, [reading, reading]) : [reading, reading]);
  }

  readings(): Reading[] {
    return [...new Set([...this.ends, ...this.buckets.flat()])].sort((a, b) => a.order - b.order);
  }

  private halve(): void {
    this.buckets = this.buckets.flatMap((bucket, index, all) =>
      index % 2 === 0 ? [merged(bucket, all[index + 1] ?? bucket)] : [],
    );
    this.bucketSize *= 2;
  }
}
