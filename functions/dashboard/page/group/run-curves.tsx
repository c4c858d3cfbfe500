import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import type { GroupMetrics } from '../../../../shared/contracts/metrics.js';
import { plural } from '../../../../shared/runtime/units.js';
import { useObserved } from '../api/observable.js';
import { usePolled } from '../api/polling.js';
import type { Drawing } from '../charts/drawing.js';
import { betterWhen, byImportance } from '../charts/main-metrics.js';
import { digitsFor, formatNumber, formatPosition } from '../charts/numbers.js';
import { Dot, Highlight, LogScaleButton, Plot } from '../charts/plot.js';
import { Card } from '../parts/layout.js';
import { jobLink, withQuery } from '../parts/navigation.js';
import { choose, type Table, toggleTick } from './group-view.js';
import { Legend } from './legend.js';
import type { Marks } from './marks.js';
import { type Overlay, overlayOf } from './overlay.js';

const POINTS_PER_RUN = '200';
const POLL_MS = 3000;

interface Props {
  path: string;
  query: URLSearchParams;
  table: Table;
  marks: Marks;
  /** False once all runs have ended and their logs have been read. */
  mayChange: boolean;
}

/** A score on the test data is often printed once, and then makes no curve. */
function firstDrawn(names: string[]): string | undefined {
  const ranked = byImportance(names, String);
  return ranked.find((name) => betterWhen(name) && !/test|final|best/i.test(name)) ?? ranked[0];
}

function PointedLine({ drawing, marks }: { drawing: Drawing; marks: Marks }): JSX.Element | null {
  const pointed = useObserved(marks.pointed);
  const line = drawing.lines.find(({ key }) => key === pointed?.key);
  const point = pointed?.point ?? line?.points.at(-1);
  if (!line || !point) return null;
  const color = marks.colors.get(line.key) ?? 'var(--text)';
  return (
    <>
      <Highlight drawing={drawing} line={{ ...line, color }} />
      <Dot drawing={drawing} point={point} color={color} />
    </>
  );
}

function ReadOut({ overlay: { drawing, axis }, marks }: { overlay: Overlay; marks: Marks }): JSX.Element {
  const pointed = useObserved(marks.pointed);
  const points = drawing?.lines.find(({ key }) => key === pointed?.key)?.points ?? [];
  const point = pointed?.point ?? points.at(-1);
  if (!pointed)
    return (
      <p class="read-out muted">
        {axis &&
          `${axis === 'reading' ? 'In the order printed' : `By ${axis}`}. Point at a line or a row, or touch it, to see its run.`}
      </p>
    );
  return (
    <p class="read-out">
      {point ? (
        <span>
          <strong>{formatNumber(point[1], digitsFor(points.map(([, value]) => value)))}</strong>{' '}
          <span class="muted">
            at {axis} {formatPosition(point[0])}
          </span>
        </span>
      ) : (
        <span class="muted">not in this chart</span>
      )}
      <a href={jobLink(pointed.key)}>{marks.names.get(pointed.key)?.full.join(' ')}</a>
    </p>
  );
}

/** Whatever the chart leaves out, it says so. */
function Omissions({
  overlay,
  runs,
  isLog,
}: {
  overlay: Overlay;
  runs: number;
  isLog: boolean;
}): JSX.Element {
  const { axes, axis, cutOff, drawing } = overlay;
  const without = runs - axes.reduce((sum, [, count]) => sum + count, 0);
  const notPositive = (axes.find(([kind]) => kind === axis)?.[1] ?? 0) - (drawing?.lines.length ?? 0);
  return (
    <ul class="omissions muted">
      {axes
        .filter(([kind]) => kind !== axis)
        .map(([kind, count]) => (
          <li key={kind}>
            Not drawn: {plural(count, 'run')} counted by {kind}.{' '}
            <button type="button" onClick={() => choose({ axis: kind })}>
              Draw by {kind}
            </button>
          </li>
        ))}
      {without > 0 && <li>No curve yet: {plural(without, 'run')}.</li>}
      {isLog && notPositive > 0 && <li>Nothing above 0: {plural(notPositive, 'run')}.</li>}
      {cutOff > 0 && <li>Cut off at the top: {plural(cutOff, 'run')}. The log scale shows all.</li>}
    </ul>
  );
}

export function RunCurves({ path, query, table, marks, mayChange }: Props): JSX.Element | null {
  const names = table.columns.filter(({ kind }) => kind === 'metrics').map(({ name }) => name);
  const name = names.find((each) => each === query.get('metric')) ?? firstDrawn(names);
  const { value, refusal, stale } = usePolled<GroupMetrics>(
    name && withQuery(`${path}/metrics`, { name, points: POINTS_PER_RUN, owner: query.get('owner') }),
    mayChange ? POLL_MS : undefined,
    String(table.runs.length),
  );
  const look = { ...marks, axis: query.get('axis'), isLog: query.get('scale') === 'log' };
  const overlay = useMemo(
    () => overlayOf(value ?? { name: '', runs: [] }, look),
    [value, look.axis, look.isLog, String([...marks.colors]), String(marks.ticked)],
  );
  if (name === undefined) return null;
  const { drawing, axis } = overlay;
  const tools = (
    <span class="buttons">
      <select
        aria-label="Metric"
        value={name}
        onChange={({ currentTarget }) => choose({ metric: currentTarget.value, axis: null })}
      >
        {names.map((each) => (
          <option key={each} value={each}>
            {each}
          </option>
        ))}
      </select>
      <LogScaleButton isLog={look.isLog} onChange={(isLog) => choose({ scale: isLog ? 'log' : null })} />
    </span>
  );
  return (
    <Card title="Curves" tools={tools}>
      {refusal && <p class="note bad">{refusal}</p>}
      <div class="overlay">
        <div aria-busy={stale}>
          <ReadOut overlay={overlay} marks={marks} />
          <Plot
            drawing={drawing}
            description={
              drawing ? `${value?.name} of ${plural(drawing.lines.length, 'run')}, by ${axis}` : 'No curves'
            }
            onPoint={(spot) => marks.pointed.set(spot)}
            onPick={({ key }) => toggleTick(key)}
          >
            {drawing && <PointedLine drawing={drawing} marks={marks} />}
          </Plot>
          {value && <Omissions overlay={overlay} runs={table.runs.length} isLog={look.isLog} />}
        </div>
        <Legend table={table} marks={marks} />
      </div>
    </Card>
  );
}
