import type { Deps } from '../deps.js';
import { adjustToClock, type ClockStep } from '../state/upkeep/adjust-to-clock.js';
import type { ClockReading } from '../state/upkeep/tick.js';

// A smaller step delays nothing by more than a tick.
const LEAST_STEP_MS = 1000;

/** Redis read its clock between these two moments on this process's monotonic clock. */
type TimedReading = ClockReading & { askedAt: number; answeredAt: number };

/** Redis has no monotonic clock, so two readings are compared with the least and most time that can lie between them. */
function stepBetween(earlier: TimedReading, later: TimedReading): ClockStep {
  const shown = later.now - earlier.now;
  const [least, most] = [later.askedAt - earlier.answeredAt, later.answeredAt - earlier.askedAt];
  const passed = Math.min(Math.max(shown, least), most);
  return { step_ms: Math.round(shown - passed), within_ms: Math.ceil(most), steps: later.steps };
}

/** Notices from the ticks that Redis's clock has stepped, and moves the deadlines with it. */
export class ClockWatch {
  private previous: TimedReading | undefined;

  constructor(private readonly deps: Pick<Deps, 'redis' | 'log'>) {}

  /** `askedAt` is `performance.now()` from before the tick that gave the reading. */
  async observe(clock: ClockReading, askedAt: number): Promise<void> {
    const reading = { ...clock, askedAt, answeredAt: performance.now() };
    const candidates = [
      this.previous?.steps === clock.steps ? stepBetween(this.previous, reading) : undefined,
      // A step back also shows to a control plane that was not running when it happened.
      { step_ms: clock.now - clock.latest, within_ms: 0, steps: clock.steps },
    ];
    const step = candidates.find((each) => each && Math.abs(each.step_ms) >= LEAST_STEP_MS);
    if (step && (await adjustToClock(this.deps.redis, step)).status === 'done')
      this.deps.log.warn(
        { step_ms: step.step_ms },
        "Redis's clock has stepped; the deadlines were moved with it",
      );
    this.previous = reading;
  }
}
