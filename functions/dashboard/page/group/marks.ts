import type { Points } from '../../../../shared/contracts/metrics.js';
import type { Observable } from '../api/observable.js';
import type { RunName } from './run-names.js';

/** A run, and the point of its line if the pointer is on the chart. */
export type Pointed = { key: string; point?: Points[number] } | undefined;

/** How the chart, its legend and the table refer to the same runs. All by job id. */
export interface Marks {
  names: Map<string, RunName>;
  colors: Map<string, string>;
  ticked: string[];
  /** Apart from the page's state, as it changes with every move of the pointer. */
  pointed: Observable<Pointed>;
}

/** For a row or an entry of the legend. */
export function pointingAt(
  jobId: string,
  { pointed }: Pick<Marks, 'pointed'>,
): Record<'onPointerEnter' | 'onFocusIn' | 'onMouseLeave' | 'onFocusOut', () => void> {
  const enter = (): void => pointed.set({ key: jobId });
  // After a tap these events come late, when the finger may have chosen another run already.
  function leave(): void {
    if (pointed.value?.key === jobId && !pointed.value.point) pointed.set(undefined);
  }
  return { onPointerEnter: enter, onFocusIn: enter, onMouseLeave: leave, onFocusOut: leave };
}
