import type { ComponentChildren, JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type uPlot from 'uplot';
import type { Points } from '../../../../shared/contracts/metrics.js';
import { Observable, useObserved } from '../api/observable.js';
import { type Drawing, draw, type Line, placeOf } from './drawing.js';

export interface Spot {
  key: string;
  point: Points[number];
}

const themeChanges = new Observable(0);
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () =>
  themeChanges.set(themeChanges.value + 1),
);

/** The line that passes nearest to the pointer, and its point nearest to that position. */
function spotAt(drawing: Drawing, { clientX, clientY, currentTarget }: MouseEvent): Spot | undefined {
  const box = (currentTarget as HTMLElement).getBoundingClientRect();
  const [left, top] = [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
  const x = drawing.across[0] + left * (drawing.across[1] - drawing.across[0]);
  const candidates = drawing.lines.map(({ key, points }) => {
    const next = points.findIndex(([position]) => position >= x);
    const after = points.at(next) as Points[number];
    const before = next > 0 ? (points[next - 1] as Points[number]) : after;
    const [[fromLeft, fromTop], [toLeft, toTop]] = [placeOf(drawing, before), placeOf(drawing, after)];
    const part = toLeft > fromLeft ? (left - fromLeft) / (toLeft - fromLeft) : 0;
    const distance = Math.hypot(
      (fromLeft + part * (toLeft - fromLeft) - left) * box.width,
      (fromTop + part * (toTop - fromTop) - top) * box.height,
    );
    return { key, point: part > 0.5 ? after : before, distance };
  });
  // Of lines that coincide, the one on top.
  return candidates.reduce((nearest, each) => (each.distance <= nearest.distance ? each : nearest));
}

interface Props {
  drawing: Drawing | undefined;
  /** For those who cannot see it. */
  description: string;
  onPoint(spot: Spot | undefined): void;
  onPick?(spot: Spot): void;
  /** Laid over the box inside the axes, so that moving them does not draw the lines again. */
  children?: ComponentChildren;
}

export function Plot({ drawing, description, onPoint, onPick, children }: Props): JSX.Element {
  const holder = useRef<HTMLDivElement>(null);
  const [box, setBox] = useState<uPlot.BBox>();
  const theme = useObserved(themeChanges);
  useLayoutEffect(() => {
    const element = holder.current;
    if (!element || !drawing) return;
    const plot = draw(drawing, element, setBox);
    const resizes = new ResizeObserver(() => {
      const { clientWidth: width, clientHeight: height } = element;
      if (width !== plot.width || height !== plot.height) plot.setSize({ width, height });
    });
    resizes.observe(element);
    return () => {
      resizes.disconnect();
      plot.destroy();
    };
  }, [drawing, theme]);

  function pick(event: PointerEvent): void {
    // A finger has no other way to point, so its tap only does that.
    const spot = drawing && event.pointerType !== 'touch' && event.button === 0 && spotAt(drawing, event);
    if (spot) onPick?.(spot);
  }
  const point = (event: PointerEvent): void => onPoint(drawing && spotAt(drawing, event));
  return (
    <div class="plot" role="img" aria-label={description}>
      <div ref={holder} class="plot-canvas" />
      {drawing && box && (
        <div
          class="plot-area"
          style={Object.fromEntries(Object.entries(box).map(([side, px]) => [side, `${px}px`]))}
          onPointerDown={point}
          onPointerMove={point}
          onPointerUp={pick}
          onPointerLeave={({ pointerType }) => pointerType !== 'touch' && onPoint(undefined)}
        >
          {children}
        </div>
      )}
    </div>
  );
}

export function Dot(props: { drawing: Drawing; point: Points[number]; color: string }): JSX.Element | null {
  const [left, top] = placeOf(props.drawing, props.point);
  if (!(top >= 0 && top <= 1)) return null;
  return <i class="dot" style={{ left: `${100 * left}%`, top: `${100 * top}%`, background: props.color }} />;
}

/** One line, on top of all the others. */
export function Highlight({ drawing, line }: { drawing: Drawing; line: Line }): JSX.Element {
  const points = line.points.map((point) => placeOf(drawing, point)).join(' ');
  return (
    <svg class="highlight" viewBox="0 0 1 1" preserveAspectRatio="none" aria-hidden="true">
      <polyline class="halo" points={points} />
      <polyline points={points} style={{ stroke: line.color }} />
    </svg>
  );
}

export function LogScaleButton({
  isLog,
  onChange,
}: {
  isLog: boolean;
  onChange(isLog: boolean): void;
}): JSX.Element {
  return (
    <button
      type="button"
      aria-pressed={isLog}
      title="Values of 0 and below are left out"
      onClick={() => onChange(!isLog)}
    >
      Log scale
    </button>
  );
}
