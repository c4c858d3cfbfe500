/** What one line of a log adds to the series. It is plain JSON. */
export interface Readings {
  attempt: number;
  step?: number;
  epoch?: number;
  /** Null stands for NaN or an infinite value. */
  values: [name: string, value: number | null][];
}
