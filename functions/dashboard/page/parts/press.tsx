import type { JSX } from 'preact';
import { Observable, useObserved } from '../api/observable.js';

// An action can finish between the two clicks of a double click, so the second may land on another button, a dialog
// or a link. That is why one guard covers the whole page, and not each button alone.
const DOUBLE_CLICK_MS = 500;
const resting = new Observable(false);
let beganOnPress = false;

/**
 * No button does anything while `work` lasts, and for a moment more. This covers keys and taps, which browsers do not
 * count. The rest has no break, since a button that woke in it would go back to sleep under the pointer.
 */
async function restButtonsThrough(work: () => unknown): Promise<void> {
  resting.set(true);
  try {
    await work();
  } finally {
    setTimeout(() => resting.set(false), DOUBLE_CLICK_MS);
  }
}

/** The browser counts clicks by the user's own setting, which may be slower than the rest. */
function dropRepeatedClick(event: MouseEvent): void {
  const isOnPress = event.target instanceof Element && event.target.matches('[data-press]');
  if (event.detail < 2) beganOnPress = isOnPress;
  else if (beganOnPress || isOnPress) {
    event.preventDefault();
    event.stopPropagation();
  }
}
addEventListener('click', dropRepeatedClick, { capture: true });

export interface PressProps {
  label: string;
  tone?: 'primary' | 'danger';
  hint?: string;
}

/** A button that a double click, or a key that is held, presses once. Without `onPress` it submits its form. */
export function Press(props: PressProps & { busy?: boolean; onPress?(): unknown }): JSX.Element {
  const isResting = useObserved(resting);
  function press(event: Event): void {
    if (resting.value || props.busy) {
      event.preventDefault();
      return;
    }
    void restButtonsThrough(() => props.onPress?.());
  }
  return (
    <button
      type={props.onPress ? 'button' : 'submit'}
      class={props.tone}
      title={props.hint}
      data-press
      aria-busy={props.busy}
      aria-disabled={isResting || props.busy}
      onClick={press}
      onKeyDown={(event) => event.repeat && event.key === 'Enter' && event.preventDefault()}
    >
      {props.label}
    </button>
  );
}
