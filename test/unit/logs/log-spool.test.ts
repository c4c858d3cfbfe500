import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MIB } from '../../../shared/runtime/units.js';
import { LogSpool } from '../../../workers/attempt/log/log-spool.js';
import { tempFolder } from '../../support/temp-folder.js';

const LINE_BYTES = 32 * 1024;
const PADDING = '.'.repeat(LINE_BYTES - 9);

/** Adds numbered lines, and checks that each one taken is the next, or that a marker counts those between. */
class Rig {
  readonly folder = tempFolder();
  readonly spool: LogSpool;
  added = 0;
  accountedFor = 0;
  dropped = 0;
  lastWasDropped = false;

  constructor(limitBytes: number, diskWorks = true) {
    this.spool = new LogSpool(join(this.folder, diskWorks ? 'log' : 'missing/log'), limitBytes);
  }

  add(lines: number) {
    for (let count = 0; count < lines; count++)
      this.spool.add(`o ${String(this.added++).padStart(6, '0')}${PADDING}\n`);
  }

  take(chunks: number) {
    for (let count = 0; count < chunks && !this.spool.isEmpty; count++) {
      const chunk = this.spool.take();
      const lines = String(chunk?.bytes).split('\n').slice(0, -1);
      expect(lines.length).toBe(chunk?.lines);
      for (const line of lines) this.account(line.slice(0, 40));
    }
  }

  private account(line: string) {
    const gap = Number(/^b \[baton\] ([\d,]+) lines? dropped/.exec(line)?.[1]?.replaceAll(',', '') ?? 0);
    if (!gap) expect(Number(line.slice(2, 8))).toBe(this.accountedFor);
    this.accountedFor += gap || 1;
    this.dropped += gap;
    this.lastWasDropped = gap > 0;
  }
}

test('every line comes out in order or is counted in a marker, the last always comes, and no file stays', () => {
  const steps = fc.array(fc.record({ add: fc.nat(250), take: fc.nat(12) }), { maxLength: 5 });
  fc.assert(
    fc.property(
      fc.constantFrom(1, MIB, 6 * MIB, 999 * MIB),
      fc.boolean(),
      steps,
      (limit, diskWorks, plan) => {
        const rig = new Rig(limit, diskWorks);
        for (const { add, take } of plan) {
          rig.add(add);
          rig.take(take);
        }
        rig.take(Number.POSITIVE_INFINITY);
        expect([rig.accountedFor, rig.lastWasDropped, readdirSync(rig.folder)]).toEqual([
          rig.added,
          false,
          [],
        ]);
        if (rig.added * LINE_BYTES <= Math.min(limit, diskWorks ? limit : 16 * MIB))
          expect(rig.dropped).toBe(0);
      },
    ),
    { seed: 1, numRuns: 40 },
  );
});

test.for([
  ['its limit', 6 * MIB, true, 6 * MIB],
  ['16 MiB when the disk takes nothing', 999 * MIB, false, 16 * MIB],
] as const)('it holds %s, and no more', ([, limit, diskWorks, held]) => {
  const rig = new Rig(limit, diskWorks);
  rig.add(800);
  rig.take(Number.POSITIVE_INFINITY);
  expect((rig.added - rig.dropped) * LINE_BYTES).toBe(held);
});

test('a backlog waits on disk, and discarding it counts its lines and frees the disk', () => {
  const rig = new Rig(999 * MIB);
  rig.add(301);
  expect(readdirSync(rig.folder).length).toBeGreaterThan(15);
  expect([rig.spool.discard(), rig.spool.isEmpty, readdirSync(rig.folder)]).toEqual([301, true, []]);
});
