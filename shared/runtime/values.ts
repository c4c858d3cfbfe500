/** What one cell of a table holds. */
export type Value = string | number | boolean | null;

const DECIMAL = /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i;
const SIGNIFICANT_DIGITS = 5;

/** The number that a value is, or that it spells, as "1e-3" does. */
export function numberIn(value: Value | undefined): number | undefined {
  const number = typeof value === 'string' && DECIMAL.test(value) ? Number(value) : value;
  return typeof number === 'number' && !Number.isNaN(number) ? number : undefined;
}

function sortKeyOf(value: Value | undefined): number | string | undefined {
  const text = String(value ?? '');
  return numberIn(value) ?? (/^(nan)?$/i.test(text) ? undefined : text);
}

/**
 * Numbers by size, and then text, with "run9" before "run10". Rows with no value or NaN come last in either
 * direction, and equal rows keep their order.
 */
export function sortedBy<Row>(
  rows: readonly Row[],
  valueIn: (row: Row) => Value | undefined,
  { descending = false } = {},
): Row[] {
  const { compare } = new Intl.Collator('en', { numeric: true });
  const rankOf = (key: unknown): number => ['number', 'string', 'undefined'].indexOf(typeof key);
  return rows
    .map((row) => ({ row, key: sortKeyOf(valueIn(row)) }))
    .sort(({ key: a }, { key: b }) => {
      if (a === b || typeof a !== typeof b) return rankOf(a) - rankOf(b);
      const order = typeof a === 'number' ? a - Number(b) : compare(String(a), String(b));
      return descending ? -order : order;
    })
    .map(({ row }) => row);
}

/** A measured number, short enough for a table. The digits before the point are all kept. */
export function formatNumber(number: number, digits = SIGNIFICANT_DIGITS): string {
  const size = Math.abs(number);
  if (size >= 10 ** digits && size < 1e15) return String(Math.round(number));
  const rounded = Number(number.toPrecision(digits));
  return size >= 1e15 || (size > 0 && size < 1e-4) ? rounded.toExponential() : String(rounded);
}
