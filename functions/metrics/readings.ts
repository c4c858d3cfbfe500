/** What one line of a log adds to the series. It is plain JSON. */
export interface Readings {
  attempt: number;
  /** Null stands for NaN or an infinite value. */
  values: [name: string, value: number | null][];
  /** It may count from the start of the training or of the epoch. */
  step?: number;
  /** The total that `step` was printed with, as in 45/100. */
  of?: number;
  epoch?: number;
  /** Where the position is from, unless the line names it: a bare count such as a bar's, or an earlier line. */
  placedBy?: 'count' | 'earlier line';
  /** The script has printed an epoch 0, so its epoch 1 is the second. */
  hasEpochZero?: true;
  /** From the framework, not from printed text. */
  exact?: true;
}
