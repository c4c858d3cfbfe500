export interface Reading {
  value: number;
  order: number;
  step: number | undefined;
  epoch: number | undefined;
}

export interface Trace {
  attempt: number;
  readings: Reading[];
}
