import { LONGEST_METRIC_NAME } from '../../shared/contracts/logged-values.js';
import { type Label, labelAtEndOf, nameOf, phraseOf } from './labels.js';
import { MOST_NAMES } from './name-table.js';
import { Scope } from './scope.js';
import { BATCH, EPOCH, QUALITY, STEP_NAMES } from './vocabulary.js';

/** What the numbers in lines of one shape mean. Each is given by its index among them. */
export interface Roles {
  values: [name: string, index: number][];
  step?: number;
  /** A position with no name, as on a progress bar or in [100/600]. */
  count?: number;
  /** The total of the step, or else of the count. */
  of?: number;
  epoch?: number;
  isTqdm: boolean;
  /** It only announces an epoch, so what follows belongs to that. */
  isHeading: boolean;
  /** It has a position that is too rough to use, such as `step 12k`. */
  isUnplaced?: boolean;
}

/** One number of a shape, with the text on both sides. */
interface Slot {
  index: number;
  isWhole: boolean;
  before: string;
  after: string;
  label: Label | undefined;
}

const LOOK_AHEAD = 32;

const COMPLAINT =
  /\w(?:Error|Exception|Warning): |(?:Error|Exception|Warning): [^#~]|^\[?[WEF]\d{4} |^\[rank\d+\]:\t/;
const OF_INSTALLER =
  /^\s?(?:Collecting|Downloading|Requirement already|Created wheel|Using cached|Successfully|Stored in|\[notice\]) /;
const LOGGED_AS_WARNING = /\b(?:WARN|WARNING|ERROR|CRITICAL)\b|\[[wW]arning\]/;

const TQDM = /%\|[^|]*\||#[a-z]* \[#:#/i;
const HEADING =
  /(?:^|[^a-z\s]\s?|(?:info|start|starting|training)\s)epoch:?\s?\[?#(?:\s?(?:\/|of)\s?#)?[^a-z#~]*$/i;
/** More of the same thing follows: a time, a version, a range, a unit, a decimal comma, or a bar. */
const GOES_ON = /^(?:[\p{L}\d_]|[.:,-][\d#~]|%\s?[|━─█])/u;
const SCALED_OR_DIVIDED = /^(?:\s?\/\s?[#~]|\s[kKMGBT]i?B?(?:$|[\t,)|\]]))/;
/** As in `y = 8.8 x^1 + 2` and `size = 3 * 224`. */
const BEGINS_FORMULA = /^\s?(?:[a-z]\^|\*\s?[#~])/;
const COUNTS_SOMETHING = /^(?:%|(?: [a-z]+)+(?:$|[.,]))/i;
const TOTAL = /^(?:\s?\/\s?|\sof\s)#(?![\w.])/;
const SHARE = /^\/#\s\(\s?[#~]%\)/;

/** Positions that are known by where they stand. The groups hold one number each. */
const LAYOUTS = [
  // XGBoost, LightGBM
  /^\[(?<step>#)\]\t/d,
  // CatBoost
  /^(?<step>#):\tlearn/d,
  // MMEngine
  /Epoch\(train\)\s\[(?<epoch>#)\]/d,
  // timm
  /\bTrain:\s(?<epoch>#)\s\[\s?#\/#/d,
  // [3/25][50/782], and [2, 4000]
  /\[\s?(?<epoch>#)\/#\]\s?\[\s?#\/#\]/d,
  /^\[(?<epoch>#),\s(?<count>#)\]\s/d,
  // tqdm, with a total and without
  /\|\s?(?<count>#)\/(?<of>#)\s\[/d,
  /(?:^|\s)(?<count>#)[a-z]*\s\[#:#,/d,
  // Keras
  /^\s?(?<count>#)\/(?<of>#)\s(?:━|\[[=>.]|-\s)/d,
  // Rich, Ultralytics
  /[━─╸]\s(?<count>#)\/(?<of>#)\s/d,
  // Epoch[2](10/50), [640/60000 (1%)], and 200/2983 batches
  /\]\s?[[(]\s?(?<count>#)\/\s?(?<of>#)[\])]/d,
  /\[\s?(?<count>#)\/\s?(?<of>#)(?:\]|\s\()/d,
  /(?<count>#)\/\s?(?<of>#)\sbatches/d,
];

function slotsOf(shape: string): Slot[] {
  let end = 0;
  return [...shape.matchAll(/[#~]/g)].map(({ 0: mark, index: at }, index) => {
    const before = shape.slice(end, at);
    end = at + 1;
    const after = shape.slice(end, end + LOOK_AHEAD);
    return { index, isWhole: mark === '#', before, after, label: labelAtEndOf(before) };
  });
}

/** Returns the slots that are left. */
function findNamedPositions(slots: Slot[], roles: Roles): Slot[] {
  let stepRank = STEP_NAMES.length;
  return slots.filter(({ index, label, after }) => {
    if (!label) return true;
    const { word, earlier, separator } = label;
    const rank = STEP_NAMES.findIndex((name) => name.test(word));
    if (rank < 0 && !EPOCH.test(word) && !BATCH.test(word)) return true;
    if (/^(?:best|per|max|total|warmup|every)$/i.test(earlier.at(-1) ?? '')) return false;
    const of = TOTAL.test(after) ? index + 1 : undefined;
    if (GOES_ON.test(after) || after.startsWith('%')) roles.isUnplaced ||= /^[kKM]\b/.test(after);
    else if (EPOCH.test(word)) roles.epoch ??= index;
    else if (rank >= 0 && rank < stepRank) [stepRank, roles.step, roles.of] = [rank, index, of];
    // Alone, "batch=32" is a size.
    else if (rank < 0 && (of || roles.epoch !== undefined || separator === ' ' || word.includes('_'))) {
      roles.count = index;
      if (roles.step === undefined) roles.of = of;
    }
    return false;
  });
}

function findUnnamedPositions(shape: string, roles: Roles): void {
  for (const layout of LAYOUTS) {
    const groups = layout.exec(shape)?.indices?.groups;
    if (!groups) continue;
    const [step, epoch, count, of] = [groups.step, groups.epoch, groups.count, groups.of].map(
      (span) => span && shape.slice(0, span[0]).replace(/[^#~]+/g, '').length,
    );
    roles.step ??= step;
    roles.epoch ??= epoch;
    if (roles.step === undefined && roles.count === undefined && count !== undefined && count !== roles.epoch)
      [roles.count, roles.of] = [count, of];
  }
}

/** Of `9800/10000 (98%)` it is the percentage. Undefined where the number is only a part of something. */
function indexOfValue({ index, isWhole, after }: Slot, { wrapper }: Label): number | undefined {
  if (SHARE.test(after)) return index + 2;
  if (GOES_ON.test(after) || SCALED_OR_DIVIDED.test(after) || BEGINS_FORMULA.test(after)) return undefined;
  if (wrapper.includes('[') && (isWhole || !after.startsWith(']'))) return undefined;
  if (wrapper === '"' && !/^%?["']/.test(after)) return undefined;
  // As in 12 000.
  return isWhole && /^ [#~](?![/%:a-z-])/.test(after) ? undefined : index;
}

function findValues(slots: Slot[], named: Set<Slot>, isPlaced: boolean, shape: string): Roles['values'] {
  const scope = new Scope(shape);
  const found: { name: string; phrase: string; index: number }[] = [];
  for (const slot of slots) {
    const { label, isWhole, after } = slot;
    const index = label && named.has(slot) ? indexOfValue(slot, label) : undefined;
    const name = label && index !== undefined ? nameOf(label, isWhole, isPlaced) : undefined;
    scope.pass(slot.before, name);
    if (!label || index === undefined || !name) continue;
    // These are no measurements: "Linear(in_features=8)", "Loading: 45%", "using: 0 cores".
    if ((scope.isInCall || (isWhole && !isPlaced && COUNTS_SOMETHING.test(after))) && !QUALITY.test(name))
      continue;
    found.push({ name: scope.qualified(name), phrase: scope.qualified(phraseOf(label).join(' ')), index });
    if (found.length === MOST_NAMES) break;
  }
  // In "policy loss=1 value loss=2" the words before tell them apart. Where nothing does, both are left out.
  const isAlone = (name: string, names: string[]): boolean => names.indexOf(name) === names.lastIndexOf(name);
  const short = found.map(({ name }) => name);
  const long = found.map(({ name, phrase }) => (isAlone(name, short) ? name : phrase));
  return found.flatMap(({ index }, at): Roles['values'] => {
    const name = long[at] ?? '';
    return isAlone(name, long) && name.length <= LONGEST_METRIC_NAME ? [[name, index]] : [];
  });
}

/** Undefined if such lines say nothing of training. */
export function rolesIn(spacedShape: string): Roles | undefined {
  const shape = spacedShape.replace(/\s{2,}/g, '\t');
  if (COMPLAINT.test(shape) || OF_INSTALLER.test(shape)) return undefined;
  const slots = slotsOf(shape);
  const roles: Roles = { values: [], isTqdm: TQDM.test(shape), isHeading: false };
  const others = findNamedPositions(slots, roles);
  findUnnamedPositions(shape, roles);
  const positions = [roles.step, roles.count, roles.epoch];
  const isPlaced = positions.some((index) => index !== undefined);
  // Python's logging shows only warnings by default, so some scripts report their progress as such.
  if (!isPlaced && LOGGED_AS_WARNING.test(shape)) return undefined;
  const named = new Set(others.filter(({ index }) => !positions.includes(index)));
  roles.values = findValues(slots, named, isPlaced, shape);
  roles.isHeading = roles.values.length === 0 && HEADING.test(shape);
  return isPlaced || roles.values.length > 0 ? roles : undefined;
}
