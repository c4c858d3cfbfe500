const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const DURATION_PART = /(\d+(?:\.\d+)?)([smhd])/g;
const DURATION = new RegExp(`^(${DURATION_PART.source})+$`);
/** Up to the year 5138. A longer number is probably in milliseconds. */
const UNIX_SECONDS = /^\d{1,11}(\.\d+)?$/;
const ISO_TIME = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d(?::?\d\d)?)?$/;

function isoTime(text: string): number {
  const [, day, clock, zone = ''] = ISO_TIME.exec(text) ?? [];
  // Date.parse takes 30 February for a day in March.
  if (!day || !new Date(day).toJSON()?.startsWith(day)) return Number.NaN;
  return Date.parse(`${day}T${clock}${zone.length === 3 ? `${zone}:00` : zone}`);
}

function timeOf(text: string, now: number): number {
  if (UNIX_SECONDS.test(text)) return Number(text) * 1000;
  if (!DURATION.test(text)) return isoTime(text);
  return [...text.matchAll(DURATION_PART)].reduce(
    (time, [, amount, unit = '']) => time + Number(amount) * (UNIT_MS[unit] ?? 0),
    now,
  );
}

/** The value of `--deadline`, on `Date.now()`. A time without a zone is local. Throws what it expected. */
export function parseDeadline(text: string, now = Date.now()): number {
  const time = new Date(timeOf(text, now)).getTime();
  if (Number.isNaN(time))
    throw new Error('a time such as 2031-05-04T18:00:00Z, Unix seconds, or a duration such as 90m or 4h');
  if (time > now) return time;
  const hint = UNIX_SECONDS.test(text) ? '; a bare number is Unix seconds, and a duration has a unit' : '';
  throw new Error(`in the future (it is now ${new Date(now).toISOString()}${hint})`);
}
