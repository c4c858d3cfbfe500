const USUAL_DIGITS = 4;
const MOST_DIGITS = 13;

/** How many significant digits tell these values apart, such as those of a loss that stays near 0.6931. */
export function digitsFor(values: number[]): number {
  const [least, most] = extentOf(values);
  if (!(most > least)) return USUAL_DIGITS;
  const shared = Math.ceil(Math.log10(Math.max(-least, most) / (most - least)));
  return Math.min(MOST_DIGITS, Math.max(USUAL_DIGITS, shared + 2));
}

export function extentOf(values: number[]): [least: number, most: number] {
  return [
    values.reduce((a, b) => Math.min(a, b), Number.POSITIVE_INFINITY),
    values.reduce((a, b) => Math.max(a, b), Number.NEGATIVE_INFINITY),
  ];
}

const WHOLE = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });

/** The API has null for NaN and the infinities alike. */
export function formatNumber(value: number | null, digits = USUAL_DIGITS, exponentFrom = 1e9): string {
  if (value === null) return 'NaN';
  const size = Math.abs(value);
  if (size === 0) return '0';
  if (size < 1e-3 || size >= exponentFrom) return value.toExponential(digits - 1).replace(/\.?0*e\+?/, 'e');
  if (size < 1000) return String(Number(value.toPrecision(digits)));
  return size >= 10 ** (digits - 1)
    ? WHOLE.format(value)
    : value.toLocaleString('en', { maximumSignificantDigits: digits });
}

/** A step is never rounded, and a fraction of an epoch has two decimals. */
export function formatPosition(position: number): string {
  return position.toLocaleString('en', { maximumFractionDigits: 2 });
}
