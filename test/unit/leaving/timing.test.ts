import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { Deferred } from '../../../shared/runtime/waiting.js';
import { Drain } from '../../../workers/agent/drain.js';
import type { LargeSource } from '../../../workers/checkpoint/pack/pack-sources.js';
import { asFound } from '../../../workers/checkpoint/pack/stored-state.js';
import { Uplink } from '../../../workers/checkpoint/pack/uplink.js';
import type { Capture, Persist } from '../../../workers/checkpoint/pack/upload.js';
import { parseDeadline } from '../../../workers/leaving/deadline.js';
import { drainWithin, type HandOffNeeds, leadMs } from '../../../workers/leaving/drain-plan.js';

const [SECOND, HOUR, MB] = [1000, 3_600_000, 1e6];
const DRAIN_MS = 25 * SECOND;

function needs(
  uploadSeconds: number,
  { isMeasured = true, saveMs = 0, hasUnknownSave = false } = {},
): HandOffNeeds {
  return { saveMs, hasUnknownSave, upload: { ms: uploadSeconds * SECOND, isMeasured } };
}

beforeEach(() => void vi.useFakeTimers({ toFake: ['performance'] }));
afterEach(() => void vi.useRealTimers().unstubAllEnvs());

describe('--deadline', () => {
  const now = Date.parse('2031-05-04T12:00:00Z');

  test.for([
    ['2031-05-04T18:00:00Z', 6],
    ['2031-05-04T18:00+02:00', 4],
    ['2031-05-04 18:00:00-0130', 7.5],
    ['2031-05-04T18:00:00.000+01', 5],
    [String(now / 1000 + 3600), 1],
    ['90m', 1.5],
    ['1d2h1800s', 26.5],
    ['0.5h', 0.5],
  ] as const)('%s is in %d hours', ([text, hours]) => {
    expect(parseDeadline(text, now)).toBe(now + hours * HOUR);
  });

  test('a time without a zone is local', () => {
    vi.stubEnv('TZ', 'Asia/Tokyo');
    expect(parseDeadline('2031-05-04T23:00:00', now)).toBe(now + 2 * HOUR);
  });

  test.for([
    '',
    'N/A',
    '18:00',
    '2031-05-05',
    '2032-02-30T10:00',
    '2031-05-05T25:00',
    '-4h',
    '4w',
    `${now}`,
    `${'9'.repeat(20)}d`,
  ])('"%s" is malformed', (text) => expect(() => parseDeadline(text, now)).toThrow('a time such as'));

  test.for(['2031-05-04T11:59:59Z', '0s', '3600'])('%s has passed', (text) =>
    expect(() => parseDeadline(text, now)).toThrow('in the future (it is now 2031-05-04T12:00:00.000Z'),
  );
});

describe('a drain towards a known end', () => {
  test.for([3, 30, 120, 900])('fits into %i s, and uses them', (seconds) => {
    const plan = drainWithin(0, seconds * SECOND, DRAIN_MS, needs(0));
    expect(Object.values(plan)).toEqual(Object.values(plan).sort((a, b) => a - b));
    expect(plan.leaving).toBeLessThan(seconds * SECOND);
    expect(plan.script).toBeGreaterThan(seconds * SECOND * 0.6);
  });

  test('keeps back what the upload needs, but never all of the time', () => {
    const scriptSeconds = (...given: Parameters<typeof needs>) =>
      drainWithin(0, 121 * SECOND, DRAIN_MS, needs(...given)).script / SECOND;
    expect(scriptSeconds(0) - scriptSeconds(60)).toBe(60);
    expect(scriptSeconds(600)).toBe(30);
    expect(scriptSeconds(600, { isMeasured: false })).toBe(60);
    expect(scriptSeconds(600, { saveMs: 20 * SECOND })).toBe(40);
  });

  test('begins in time for the save and its upload, but leaves time to work', () => {
    expect(leadMs(4 * HOUR, DRAIN_MS, needs(0))).toBe(26 * SECOND);
    expect(leadMs(4 * HOUR, DRAIN_MS, needs(100, { saveMs: 10 * SECOND }))).toBe(146 * SECOND);
    expect(leadMs(4 * HOUR, DRAIN_MS, needs(0, { hasUnknownSave: true }))).toBe(326 * SECOND);
    expect(leadMs(20 * SECOND, DRAIN_MS, needs(0))).toBe(10 * SECOND);
    expect(leadMs(HOUR, DRAIN_MS, needs(9999))).toBe(0.75 * HOUR);
    expect(leadMs(HOUR, DRAIN_MS, needs(9999, { isMeasured: false }))).toBe(0.5 * HOUR);
  });

  test('is changed only by an end that comes sooner', async () => {
    const drain = new Drain({ drainMs: DRAIN_MS }, { reason: 'first', withinMs: HOUR }, needs(0));
    const { plan } = drain;
    const keepingTime = drain.keepTime(new AbortController().signal);
    drain.note(undefined, needs(0));
    drain.note({ reason: 'later', withinMs: 2 * HOUR }, needs(0));
    expect(drain).toMatchObject({ plan, cause: { reason: 'first' } });
    expect(drain.endOf('uploads').aborted).toBe(false);

    drain.note({ reason: 'now', withinMs: 0 }, needs(0));
    await keepingTime;
    expect(drain.endOf('uploads').aborted).toBe(true);
    expect(drain.cause?.reason).toBe('now');
  });
});

describe("the speed of a worker's link", () => {
  const retryOnce: Persist = (write) => write().catch(write);

  /** An upload of one file, which the test moves on by hand. */
  function begin(uplink: Uplink, size: number) {
    const files = [asFound({ path: 'model.pt', type: 'file', mode: 0o644, mtime_us: 0, size })];
    const ended = new Deferred<{ failsFirst: boolean }>();
    let source: LargeSource;
    let tries = 0;
    const capture = { sources: [{ kind: 'blocks', files }] } as unknown as Capture;
    const measuring = uplink.measure(capture, retryOnce, ({ sources }, persist) => {
      source = sources[0] as LargeSource;
      return persist(async () => {
        if ((await ended.promise).failsFirst && tries++ === 0) throw new Error('the store is away');
      }, new AbortController().signal);
    });
    return {
      send: (megabytes: number, skipped = 0) => source.onProgress(megabytes * MB, skipped * MB),
      end(failsFirst = false) {
        ended.resolve({ failsFirst });
        return measuring;
      },
    };
  }

  async function upload(uplink: Uplink, sizes: number[], seconds: number, failsFirst = false) {
    const uploads = sizes.map((size) => begin(uplink, size));
    vi.advanceTimersByTime(seconds * SECOND);
    for (const each of uploads) await each.end(failsFirst);
  }

  const about = (seconds: number, isMeasured: boolean) => ({
    ms: expect.closeTo((seconds * SECOND) / 0.7, -1),
    isMeasured,
  });

  test('is that of all its jobs together, and so is what they need', async () => {
    const uplink = new Uplink();
    await upload(uplink, [10 * MB, 10 * MB], 20);
    expect(uplink.estimate([10 * MB])).toEqual(about(10, true));
    begin(uplink, 10 * MB).send(4);
    expect(uplink.estimate([10 * MB, 10 * MB])).toEqual(about(26, true));
  });

  test('is not taken from small uploads, or from an outage', async () => {
    const uplink = new Uplink();
    await upload(uplink, [100], 1);
    expect(uplink.estimate([1000 * MB])).toEqual(about(80, false));
    await upload(uplink, [1000 * MB], 10);
    for (let count = 0; count < 10; count++) await upload(uplink, [100], 1);
    await upload(uplink, [1000 * MB], 3600, true);
    expect(uplink.estimate([1000 * MB])).toEqual(about(10, true));
  });

  test('is not flattered by blocks that the store had already', async () => {
    const uplink = new Uplink();
    const mostlyStored = begin(uplink, 100 * MB);
    vi.advanceTimersByTime(20 * SECOND);
    mostlyStored.send(100, 80);
    await mostlyStored.end();
    expect(uplink.estimate([100 * MB])).toEqual(about(100, true));
  });

  test('is taken from a first upload that is still under way, but not from its stall', async () => {
    const uplink = new Uplink();
    const first = begin(uplink, 100 * MB);
    vi.advanceTimersByTime(10 * SECOND);
    first.send(10);
    vi.advanceTimersByTime(HOUR);
    expect(uplink.estimate([100 * MB])).toEqual(about(190, false));
  });
});
