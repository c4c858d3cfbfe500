import type { JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { CurveDetails, Points } from '../../../../shared/contracts/metrics.js';
import { type Drawing, drawingOf, placeOf } from '../charts/drawing.js';
import { digitsFor, formatNumber, formatPosition } from '../charts/numbers.js';
import { Dot, Plot, type Spot } from '../charts/plot.js';

const COLORS = { kept: 'var(--active)', repeated: 'var(--bad)' };
const MOST_NAMED_ATTEMPTS = 2;

interface Props {
  name: string;
  points: Points;
  details: CurveDetails;
  /** Whether the newest value was NaN or infinite, and so is not among the points. */
  endsInNaN: boolean;
  isLog: boolean;
}

function Resumes({ drawing, details }: { drawing: Drawing; details: CurveDetails }): JSX.Element {
  const resumes = details.attempts
    .slice(1)
    .map(({ epoch, from }) => ({ epoch, left: placeOf(drawing, [from, 1])[0] }))
    .filter(({ left }) => left >= 0 && left <= 1);
  return (
    <>
      {resumes.map(({ epoch, left }) => (
        <div key={epoch} class="resume" style={{ left: `${100 * left}%` }}>
          {resumes.length <= MOST_NAMED_ATTEMPTS && (
            <span class={left > 0.7 ? 'before' : undefined}>attempt {epoch}</span>
          )}
        </div>
      ))}
    </>
  );
}

export function Chart({ name, points, details, endsInNaN, isLog }: Props): JSX.Element {
  const [pointed, setPointed] = useState<Spot>();
  const { axis, repeated } = details;
  // A curve with nothing above 0, such as a log-likelihood, would vanish.
  const fitsLog = points.some(([, value]) => value > 0);
  const drawing = useMemo(() => {
    // What was done again is on top, or the same values a second time would hide it.
    const lines = [
      { key: 'kept', points, color: COLORS.kept, width: 1.6 },
      ...repeated.map((stretch) => ({
        key: 'repeated',
        points: stretch,
        color: COLORS.repeated,
        width: 1.6,
      })),
    ];
    return drawingOf({ lines, axis, isLog: isLog && fitsLog });
  }, [points, repeated, axis, isLog, fitsLog]);
  const digits = useMemo(() => digitsFor(points.map(([, value]) => value)), [points]);
  const point = pointed?.point ?? (points.at(-1) as Points[number]);
  const [showsNaN, isRepeated] = [endsInNaN && !pointed, pointed?.key === 'repeated'];
  const ends = [points[0] as Points[number], points.at(-1) as Points[number]].map(
    ([x, value]) => `${formatNumber(value, digits)} at ${axis} ${formatPosition(x)}`,
  );
  return (
    <figure class="chart" aria-label={name}>
      <figcaption>
        <span class="clip" title={name}>
          {name}
        </span>
        {isLog && !fitsLog && <small class="muted">linear</small>}
        <strong class={showsNaN || isRepeated ? 'bad toned' : undefined}>
          {formatNumber(showsNaN ? null : point[1], digits)}
        </strong>
        <span class="muted">
          {showsNaN ? 'after' : 'at'} {axis} {formatPosition(point[0])}
          {isRepeated && ', done again'}
        </span>
      </figcaption>
      <Plot drawing={drawing} description={`From ${ends.join(' to ')}`} onPoint={setPointed}>
        {drawing && <Resumes drawing={drawing} details={details} />}
        {drawing && <Dot drawing={drawing} point={point} color={COLORS[isRepeated ? 'repeated' : 'kept']} />}
      </Plot>
    </figure>
  );
}
