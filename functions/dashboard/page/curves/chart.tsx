import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Curve, Point } from './curve.js';
import { formatNumber, scaleOf } from './scale.js';

export function Chart({ curve: { name, axis, points, repeated, latest } }: { curve: Curve }): JSX.Element {
  const [pointed, setPointed] = useState<Point | undefined>(undefined);
  const all = [points, ...repeated].flat();
  const xs = scaleOf(
    all.map(({ x }) => x),
    0,
  );
  const ys = scaleOf(
    all.map(({ y }) => y),
    0.08,
  );
  const path = (line: Point[]): string =>
    line.map(({ x, y }) => `${xs.at(x).toFixed(2)},${(100 - ys.at(y)).toFixed(2)}`).join(' ');
  const resumes = points.filter(({ attempt }, index) => attempt !== (points[index - 1]?.attempt ?? attempt));
  const xTicks = xs.ticks.filter((tick) => axis === 'epoch' || Number.isInteger(tick));
  const marked = pointed ?? (points.at(-1) as Point);
  const value = pointed?.y ?? latest;

  function pointAt({ clientX, currentTarget }: PointerEvent): void {
    const { left, width } = (currentTarget as HTMLElement).getBoundingClientRect();
    const distance = ({ x }: Point): number => Math.abs(xs.at(x) - (100 * (clientX - left)) / width);
    setPointed(points.reduce((nearest, point) => (distance(point) < distance(nearest) ? point : nearest)));
  }

  return (
    <figure class="chart" aria-label={name}>
      <figcaption>
        <span class="clip">{name}</span>
        <strong>{formatNumber(value)}</strong>
        <span class="muted">
          {Number.isFinite(value) ? 'at' : 'after'} {axis} {formatNumber(marked.x)}
        </span>
      </figcaption>
      <div
        class="plot"
        aria-hidden="true"
        onPointerMove={pointAt}
        onPointerLeave={() => setPointed(undefined)}
      >
        {ys.ticks.map((tick) => (
          <div key={tick} class="y-tick" style={{ bottom: `${ys.at(tick)}%` }}>
            <span>{formatNumber(tick)}</span>
          </div>
        ))}
        {xTicks.map((tick) => (
          <span
            key={tick}
            class={xs.at(tick) > 97 ? 'x-tick last' : 'x-tick'}
            style={{ left: `${xs.at(tick)}%` }}
          >
            {formatNumber(tick)}
          </span>
        ))}
        {resumes.map(({ x, attempt }) => (
          <div key={attempt} class="resume" style={{ left: `${xs.at(x)}%` }}>
            {resumes.length < 3 && (
              <span class={xs.at(x) > 70 ? 'before' : undefined}>attempt {attempt}</span>
            )}
          </div>
        ))}
        <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
          <polyline points={path(points)} />
          {repeated.map((line, index) => (
            <polyline key={index} class="repeated" points={path(line)} />
          ))}
        </svg>
        <i class="dot" style={{ left: `${xs.at(marked.x)}%`, bottom: `${ys.at(marked.y)}%` }} />
      </div>
    </figure>
  );
}
