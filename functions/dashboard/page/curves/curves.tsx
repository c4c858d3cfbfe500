import type { JSX } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import { isLongRead, LogScan } from '../log/log-scan.js';
import { Card } from '../parts/layout.js';
import { Chart } from './chart.js';
import type { Curve } from './curve.js';
import { CurveCollector } from './curve-collector.js';

const READ_UNASKED_LINES = 2_000_000;
const SHOWN_UNASKED = 6;

interface Progress {
  curves: Curve[];
  read: number;
}

/** Every node may print the same numbers, so only node 0 is read. */
function scanForCurves(jobId: string, show: (progress: Progress) => void): LogScan {
  const collector = new CurveCollector();
  return new LogScan(
    { jobId, node: 0 },
    { add: (line) => collector.add(line), report: (read) => show({ curves: collector.curves(), read }) },
  );
}

export function Curves({ jobId, lines }: { jobId: string; lines: number }): JSX.Element | null {
  const [{ curves, read }, setProgress] = useState<Progress>({ curves: [], read: 0 });
  const [wholeLog, setWholeLog] = useState(false);
  const [showAll, setShowAll] = useState(false);
  const reader = useMemo(() => scanForCurves(jobId, setProgress), [jobId]);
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
      {(wanted < lines || isLongRead(lines - read)) && (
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
