import type { Progress, TransferOptions } from '../../shared/client/progress.js';
import { formatBytes } from '../../shared/runtime/units.js';

const WIDTH = 20;
const REDRAW_MS = 100;
const CLEAR_LINE = '\r\x1b[K';

function lineOf({ step, bytes, total }: Progress, what: string, seconds: number): string {
  const speed = `${formatBytes(bytes / seconds)}/s`;
  if (!total) return `${step} ${what}  ${formatBytes(bytes)}  ${speed}`;
  const bar = '█'.repeat(Math.min(WIDTH, Math.round((WIDTH * bytes) / total))).padEnd(WIDTH, '░');
  return `${step} ${what}  ${bar}  ${formatBytes(bytes)} of ${formatBytes(total)}  ${speed}`;
}

/** Shows a transfer's progress on a terminal, and nothing elsewhere. */
export async function withProgressBar<T>(
  what: string,
  transfer: (options: TransferOptions) => Promise<T>,
): Promise<T> {
  const { stderr } = process;
  if (!stderr.isTTY) return transfer({});
  let drawnAt = performance.now();
  let current = { step: '', since: drawnAt };
  const onProgress = (progress: Progress): void => {
    const now = performance.now();
    if (progress.step !== current.step) current = { step: progress.step, since: now };
    if (now - Math.max(drawnAt, current.since) < REDRAW_MS) return;
    drawnAt = now;
    stderr.write(
      CLEAR_LINE + lineOf(progress, what, (now - current.since) / 1000).slice(0, (stderr.columns || 80) - 1),
    );
  };
  try {
    return await transfer({ onProgress });
  } finally {
    stderr.write(CLEAR_LINE);
  }
}
