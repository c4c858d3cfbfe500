export interface Scale {
  /** From a value to its place, from 0 to 100. */
  at(value: number): number;
  ticks: number[];
}

const TICKS = 5;

/** A linear scale over these values, with ticks at round numbers. */
export function scaleOf(values: number[], margin: number): Scale {
  const least = values.reduce((a, b) => Math.min(a, b));
  const most = values.reduce((a, b) => Math.max(a, b));
  const room = most > least ? (most - least) * margin : Math.abs(most) / 2 || 1;
  const [from, to] = [least - room, most + room];
  const rough = (to - from) / TICKS;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power * 1.2 >= rough) ?? 10);
  const ticks = Array.from({ length: TICKS + 3 }, (_, index) => (Math.ceil(from / step) + index) * step);
  return { at: (value) => (100 * (value - from)) / (to - from), ticks: ticks.filter((tick) => tick <= to) };
}

export function formatNumber(value: number): string {
  const size = Math.abs(value);
  if (!Number.isFinite(value) || size === 0) return String(value);
  if (size < 1e-3 || size >= 1e9) return value.toExponential(2).replace(/\.?0+e/, 'e');
  return value.toLocaleString(
    'en',
    size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 },
  );
}
