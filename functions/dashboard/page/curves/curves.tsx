import type { JSX } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import { RETRY_MS } from '../api/polling.js';
import { readLog } from '../api/requests.js';
import { Card } from '../parts/layout.js';
import { Chart } from './chart.js';
import type { Curve } from './curve.js';
import { CurveCollector } from './curve-collector.js';

// A batch is parsed in one go, so it must be short enough for the page to stay responsive.
const BATCH_LINES = 5000;
const FIRST_BATCH_LINES = 200;
const BATCH_CHARACTERS = 4_000_000;
const REDRAW_MS = 500;
const READ_UNASKED_LINES = 2_000_000;
const SHOWN_UNASKED = 6;

interface Progress {
  curves: Curve[];
  read: number;
}

/** Reads a growing log once, from its start. */
class CurveReader {
  private readonly collector = new CurveCollector();
  private read = 0;
  private wanted = 0;
  private batchLines = FIRST_BATCH_LINES;
  private reading = false;
  private drawnAt = 0;

  constructor(
    private readonly jobId: string,
    private readonly show: (progress: Progress) => void,
  ) {}

  async readUpTo(line: number): Promise<void> {
    this.wanted = line;
    if (this.reading) return;
    this.reading = true;
    while (this.read < this.wanted) await this.readBatch();
    this.reading = false;
  }

  private async readBatch(): Promise<void> {
    const lines = await readLog(this.jobId, this.read, this.batchLines).catch(() => []);
    if (lines.length === 0) return new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    for (const line of lines) this.collector.add(line);
    this.read = lines.at(-1)?.line ?? this.read;
    const lineLength = lines.reduce((sum, { text }) => sum + text.length + 1, 0) / lines.length;
    this.batchLines = Math.min(BATCH_LINES, Math.ceil(BATCH_CHARACTERS / lineLength));
    if (this.read < this.wanted && performance.now() - this.drawnAt < REDRAW_MS) return;
    this.drawnAt = performance.now();
    this.show({ curves: this.collector.curves(), read: this.read });
  }
}

export function Curves({ jobId, lines }: { jobId: string; lines: number }): JSX.Element | null {
  const [{ curves, read }, setProgress] = useState<Progress>({ curves: [], read: 0 });
  const [wholeLog, setWholeLog] = useState(false);
  const [showAll, setShowAll] = useState(false);
  const reader = useMemo(() => new CurveReader(jobId, setProgress), [jobId]);
  const wanted = wholeLog ? lines : Math.min(lines, READ_UNASKED_LINES);
  useEffect(() => void reader.readUpTo(wanted), [reader, wanted]);
  useEffect(() => () => void reader.readUpTo(0), [reader]);
  const charts = useMemo(
    () =>
      curves
        .slice(0, showAll ? undefined : SHOWN_UNASKED)
        .map((curve) => <Chart key={curve.name} curve={curve} />),
    [curves, showAll],
  );
  if (curves.length === 0) return null;

  const tools = (
    <span class="buttons">
      {curves.some(({ repeated }) => repeated.length > 0) && (
        <span class="key">
          <i class="repeated" /> Done again after a resume
        </span>
      )}
      {(wanted < lines || lines - read > BATCH_LINES) && (
        <span class="muted">From the first {Math.floor((100 * read) / lines)}% of the log</span>
      )}
      {wanted < lines && (
        <button type="button" onClick={() => setWholeLog(true)}>
          Read the rest
        </button>
      )}
      {curves.length > SHOWN_UNASKED && (
        <button type="button" aria-pressed={showAll} onClick={() => setShowAll(!showAll)}>
          All {curves.length}
        </button>
      )}
    </span>
  );
  return (
    <Card title="Curves" tools={tools}>
      <div class="charts">{charts}</div>
    </Card>
  );
}
