import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Job } from '../../../../shared/contracts/job.js';
import { byImportance } from '../charts/main-metrics.js';
import { formatNumber } from '../charts/numbers.js';
import { LogScaleButton } from '../charts/plot.js';
import { isLongRead } from '../log/log-scan.js';
import { Card, Fact } from '../parts/layout.js';
import { Chart } from './chart.js';
import { useJobMetrics } from './job-metrics.js';

const SHOWN_UNASKED = { charts: 6, values: 12 };
const VALUE_DIGITS = 6;

export function Curves({ job }: { job: Job }): JSX.Element | null {
  const { value, problem } = useJobMetrics(job.job_id, `${job.log_lines} ${job.state}`);
  const [showAll, setShowAll] = useState(false);
  const [isLog, setLog] = useState(false);
  const { metrics = {}, details = {}, unread_lines: unread = 0 } = value ?? {};
  const [series, latest] = [new Map(Object.entries(metrics)), new Map(Object.entries(job.metrics))];
  const drawn = Object.entries(details)
    .map(([name, each]) => ({ name, details: each, points: series.get(name) ?? [] }))
    .filter(({ points }) => points.length > 1);
  const curves = byImportance(drawn, ({ name }) => name);
  const values = [...new Set([...series.keys(), ...(value ? latest.keys() : [])])].filter(
    (name) => !curves.some((curve) => curve.name === name),
  );
  const onlyValue = (name: string): number | null => {
    const value = latest.get(name);
    return value === undefined ? (series.get(name)?.[0]?.[1] ?? null) : value;
  };
  const isBehind = isLongRead(unread);
  if (curves.length + values.length === 0 && !isBehind && !problem) return null;

  const shown = <T,>(all: T[], most: number): T[] => (showAll ? all : all.slice(0, most));
  const tools = (
    <span class="buttons">
      {curves.some((curve) => curve.details.repeated.length > 0) && (
        <span class="key">
          <i class="repeated" /> Done again after a resume
        </span>
      )}
      {(problem || isBehind) && (
        <span class="muted" role="status">
          {problem ?? `Reading the log: ${unread.toLocaleString('en')} lines to go`}
        </span>
      )}
      {curves.length > 0 && <LogScaleButton isLog={isLog} onChange={setLog} />}
      {(curves.length > SHOWN_UNASKED.charts || values.length > SHOWN_UNASKED.values) && (
        <button type="button" aria-pressed={showAll} onClick={() => setShowAll(!showAll)}>
          All {curves.length + values.length}
        </button>
      )}
    </span>
  );
  return (
    <Card title={curves.length > 0 || values.length === 0 ? 'Curves' : 'Metrics'} tools={tools}>
      {curves.length > 0 && (
        <div class="charts">
          {shown(curves, SHOWN_UNASKED.charts).map((curve) => (
            <Chart key={curve.name} {...curve} endsInNaN={latest.get(curve.name) === null} isLog={isLog} />
          ))}
        </div>
      )}
      {values.length > 0 && (
        <dl class="summary values">
          {shown(values, SHOWN_UNASKED.values).map((name) => (
            <Fact key={name} title={name}>
              {formatNumber(onlyValue(name), VALUE_DIGITS)}
            </Fact>
          ))}
        </dl>
      )}
    </Card>
  );
}
