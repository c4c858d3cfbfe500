import type { CheckpointerOptions } from './options.js';

const LEAST_MS_BETWEEN_LOG_LINES = 30_000;

/** Why no checkpoint is being taken. A failing upload matters more than an output that will not settle. */
export class Problems {
  private readonly reasons: Record<'upload' | 'capture', string | null> = { upload: null, capture: null };
  private shown: string | null = null;
  private logged = { why: '', at: Number.NEGATIVE_INFINITY };

  constructor(private readonly options: Pick<CheckpointerOptions, 'log' | 'reportProblem'>) {}

  set(stage: 'upload' | 'capture', why: string | null, { quietly = false } = {}): void {
    this.reasons[stage] = why;
    const current = this.reasons.upload ?? this.reasons.capture;
    if (current === this.shown) return;
    const isNews = this.shown === null || performance.now() - this.logged.at > LEAST_MS_BETWEEN_LOG_LINES;
    if (current && !quietly && isNews && current !== this.logged.why) {
      this.options.log(`No checkpoint can be taken for now: ${current}`);
      this.logged = { why: current, at: performance.now() };
    }
    this.shown = current;
    this.options.reportProblem(current);
  }
}
