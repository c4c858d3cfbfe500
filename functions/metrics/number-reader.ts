import type { LogLine } from '../../shared/contracts/job.js';
import { type LoggedValues, parseLoggedValues } from '../../shared/contracts/logged-values.js';
import type { LatestMetrics } from '../../shared/contracts/metrics.js';
import { type Blocks, inContext } from './blocks.js';
import { firstRankOf, MOST_NAMES, type Named, NameTable, noteChange, type SavedNames } from './name-table.js';
import { type Printed, printedNumbers } from './printed-numbers.js';
import type { Readings } from './readings.js';
import { readablePart } from './shape.js';

const ATTEMPT_START = /^\[baton\] Attempt (\d{1,9}) on worker /;
const MAY_HAVE_NUMBER = /\d|nan|inf\b/i;
/** A bar goes on showing these until the next epoch has ended. */
const ONCE_AN_EPOCH = /^val|_epoch$/;

interface Latest extends Named {
  value: number | null;
  exact?: true;
  /** The last counter that it was printed with. `skipped` is what earlier attempts had done of it. */
  counter?: { count: number; of: number; skipped: number; attempt: number; epoch?: number };
}

/** The last position printed, for scripts that give it a line of its own. */
interface Place {
  attempt: number;
  step?: number;
  epoch?: number;
  /** The epoch was printed as it began. One that is printed as it ends says nothing of the next bar. */
  isAnnounced?: boolean;
  hasEpochZero?: true;
}

export interface SavedReader {
  place: Place;
  blocks: Blocks;
  names: SavedNames<Latest>;
}

/** Reads every line of a log, in order. It can be saved and restored between any two lines. */
export class NumberReader {
  private place: Place;
  private blocks: Blocks;
  private readonly names: NameTable<Latest>;

  constructor(saved?: SavedReader) {
    this.place = { attempt: 1, ...saved?.place };
    this.blocks = { ...saved?.blocks };
    this.names = new NameTable(saved?.names);
  }

  read({ source, text, node }: Pick<LogLine, 'source' | 'text' | 'node'>): Readings | undefined {
    // Every node may print the same numbers.
    if (node) return undefined;
    if (source === 'baton') return this.readOwn(text);
    const line = inContext(this.blocks, source, readablePart(text));
    const printed = MAY_HAVE_NUMBER.test(line) ? printedNumbers(line) : undefined;
    if (!printed) return undefined;
    this.notePosition(printed);
    // A new bar shows the last one's values.
    if (printed.values.length === 0 || (printed.isTqdm && printed.count === 0)) return undefined;
    const readings = this.placed(printed);
    if (readings.placedBy === 'count' && !this.followCounter(readings, printed)) return undefined;
    for (const pair of printed.values) if (this.takePrinted(pair, printed.isTqdm)) readings.values.push(pair);
    if (readings.placedBy === 'count') this.noteCounter(readings, printed);
    return readings.values.length > 0 ? readings : undefined;
  }

  latest(): LatestMetrics {
    return Object.fromEntries([...this.names.entries].map(([name, { value }]) => [name, value]));
  }

  toJSON(): SavedReader {
    return { place: { ...this.place }, blocks: { ...this.blocks }, names: this.names.toJSON() };
  }

  private readOwn(text: string): Readings | undefined {
    const attempt = ATTEMPT_START.exec(text)?.[1];
    if (attempt) {
      this.place = { attempt: Number(attempt), hasEpochZero: this.place.hasEpochZero };
      this.blocks = {};
    }
    const logged = parseLoggedValues(text);
    return logged && this.takeExact(logged);
  }

  private takeExact({ axis, at, values }: LoggedValues): Readings | undefined {
    const taken = values.slice(0, MOST_NAMES).filter(([name, value]) => {
      const latest = this.take(name, value);
      if (latest) latest.exact = true;
      return latest;
    });
    return taken.length > 0
      ? { attempt: this.place.attempt, values: taken, [axis]: at, exact: true }
      : undefined;
  }

  private takePrinted([name, value]: Readings['values'][number], isTqdm: boolean): boolean {
    const latest = this.names.entries.get(name);
    if (latest?.exact || (isTqdm && latest?.value === value && ONCE_AN_EPOCH.test(name))) return false;
    return this.take(name, value, latest) !== undefined;
  }

  private take(
    name: string,
    value: number | null,
    latest = this.names.entries.get(name),
  ): Latest | undefined {
    if (!latest) return this.names.admit(name, { rank: firstRankOf(name), value });
    if (latest.value !== value) noteChange(latest);
    latest.value = value;
    return latest;
  }

  private notePosition({ step, count, epoch, isHeading, isUnplaced }: Printed): void {
    const { place } = this;
    if (step !== undefined || epoch !== undefined || isUnplaced) place.step = step;
    if (epoch === undefined) return;
    place.isAnnounced = isHeading || (place.isAnnounced && epoch === place.epoch);
    place.epoch = epoch;
    // An evaluation before the first epoch is often called epoch 0 too.
    if (epoch === 0 && (isHeading || step || count)) place.hasEpochZero = true;
  }

  private placed({ step, count, of, epoch, isTqdm }: Printed): Readings {
    const { place } = this;
    const readings: Readings = { attempt: place.attempt, values: [] };
    const ownStep = step ?? count;
    const isInStepOfItsOwn = ownStep !== undefined || isTqdm;
    const knownStep = isInStepOfItsOwn ? ownStep : place.step;
    const knownEpoch = epoch ?? (place.isAnnounced || !isInStepOfItsOwn ? place.epoch : undefined);
    if (knownStep !== undefined) readings.step = knownStep;
    if (ownStep !== undefined && of !== undefined && ownStep <= of) readings.of = of;
    if (knownEpoch !== undefined) readings.epoch = knownEpoch;
    if (place.hasEpochZero) readings.hasEpochZero = true;
    if (step === undefined && count !== undefined) readings.placedBy = 'count';
    else if (step === undefined && epoch === undefined) readings.placedBy = 'earlier line';
    return readings;
  }

  private counterOf({ values }: Printed): Latest['counter'] {
    return this.names.entries.get(values[0]?.[0] ?? '')?.counter;
  }

  /**
   * After a resume, `tqdm(range(start, N))` counts from 0 to N - start. This adds `start`, which is by how much the
   * total has shrunk. False for a second bar in one epoch with the first's names, such as that of an evaluation.
   */
  private followCounter(readings: Readings, printed: Printed): boolean {
    const last = this.counterOf(printed);
    const { attempt, step = 0, of, epoch } = readings;
    if (!last || of === undefined) return true;
    const whole = last.of + last.skipped;
    const isSameAttempt = last.attempt === attempt;
    if (isSameAttempt && last.of !== of) return epoch === undefined || epoch !== last.epoch;
    const isNewBar = isSameAttempt && epoch !== last.epoch && step <= last.count;
    if (printed.isTqdm && of < whole && !isNewBar) [readings.step, readings.of] = [step + whole - of, whole];
    return true;
  }

  private noteCounter({ attempt, epoch, of: whole }: Readings, { values, count = 0, of }: Printed): void {
    if (whole === undefined || of === undefined) return;
    const latest = this.names.entries.get(values[0]?.[0] ?? '');
    if (latest) latest.counter = { count, of, skipped: whole - of, attempt, epoch };
  }
}
