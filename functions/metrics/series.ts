import type { JobMetrics } from '../../shared/contracts/metrics.js';
import { noEvidence, observe } from './axes.js';
import { type Curve, sizeOf, thin, viewOf } from './curve.js';
import { firstRankOf, hasChanged, NameTable, noteChange, type SavedNames } from './name-table.js';
import type { Readings } from './readings.js';

const MOST_OF_ONE_NAME = 1000;
const MOST_OF_ALL_NAMES = 15_000;
/** All names are counted after so many readings. */
const COUNT_EVERY = 200;

export interface SavedSeries extends SavedNames<Curve> {
  added: number;
}

function copyOf({ entries, ...rest }: SavedSeries): SavedSeries {
  const copy = (curve: Curve): Curve => ({
    ...curve,
    evidence: structuredClone(curve.evidence),
    readings: [...curve.readings],
  });
  return { ...rest, entries: entries.map(([name, curve]) => [name, copy(curve)]) };
}

/** The same value with no position, however many attempts or processes print it, is one point. */
function isSetting(name: string, curve: Curve): boolean {
  const { step, epoch } = curve.evidence;
  return !hasChanged(curve) && step.forward + epoch.forward === 0 && !/loss$/i.test(name);
}

/** Turns readings, added in the order of their lines, into series. Its size does not grow with the log. */
export class SeriesCollector {
  private readonly curves: NameTable<Curve>;
  private added: number;

  constructor(saved?: SavedSeries) {
    this.curves = new NameTable(saved && copyOf(saved));
    this.added = saved?.added ?? 0;
  }

  add(readings: Readings): void {
    for (const [name, value] of readings.values) {
      const curve = value === null ? undefined : this.curveFor(name, readings.exact === true);
      if (!curve || value === null) continue;
      const { last } = curve.evidence;
      if (last && last[0] !== value) noteChange(curve);
      if (curve.readings.push(observe(curve.evidence, readings, value)) > MOST_OF_ONE_NAME)
        thin(curve, MOST_OF_ONE_NAME * 0.7);
      if (++this.added % COUNT_EVERY === 0) this.thinLargest();
    }
  }

  /** In the order of first mention, losses first. */
  view(): Pick<JobMetrics, 'metrics' | 'details'> {
    const views = [...this.curves.entries]
      .map(([name, curve]) => {
        const readings = isSetting(name, curve) ? curve.readings.slice(-1) : curve.readings;
        return { name, ...viewOf({ ...curve, readings }) };
      })
      .filter(({ points }) => points.length > 0)
      .sort((a, b) => Number(/loss/i.test(b.name)) - Number(/loss/i.test(a.name)));
    return {
      metrics: Object.fromEntries(views.map(({ name, points }) => [name, points])),
      details: Object.fromEntries(views.map(({ name, details }) => [name, details])),
    };
  }

  toJSON(): SavedSeries {
    return copyOf({ ...this.curves.toJSON(), added: this.added });
  }

  private curveFor(name: string, exact: boolean): Curve | undefined {
    const known = this.curves.entries.get(name);
    if (known && (known.exact || !exact)) return known.exact === exact ? known : undefined;
    const rank = firstRankOf(name);
    const fresh = { rank, exact, evidence: noEvidence(), readings: [], repeated: [] };
    // What was printed before the framework's first report is the same values, rounded.
    return known ? Object.assign(known, fresh) : this.curves.admit(name, fresh);
  }

  private thinLargest(): void {
    const curves = [...this.curves.entries.values()];
    let excess = curves.reduce((sum, curve) => sum + sizeOf(curve), 0) - MOST_OF_ALL_NAMES;
    if (excess <= 0) return;
    for (const curve of curves.sort((a, b) => sizeOf(b) - sizeOf(a))) {
      const size = sizeOf(curve);
      thin(curve, size * 0.6);
      excess -= size - sizeOf(curve);
      if (excess <= 0) return;
    }
  }
}
