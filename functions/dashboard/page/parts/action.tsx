import type { ComponentChildren, JSX } from 'preact';
import { useState } from 'preact/hooks';
import { Observable, useObserved } from '../api/observable.js';
import { refreshAll } from '../api/polling.js';
import { Dialog } from './dialog.js';
import { Press, type PressProps } from './press.js';

// Kept apart from the button, which often vanishes with the change that it made, or that made it fail.
const notice = new Observable<{ text: string; failed: boolean } | undefined>(undefined);
addEventListener('hashchange', () => notice.set(undefined));

export function announce(text: string): void {
  notice.set({ text, failed: false });
}

/** What came of the last action. */
export function ActionNotice(): JSX.Element | null {
  const message = useObserved(notice);
  if (!message) return null;
  return (
    <div class={`note notice ${message.failed ? 'bad' : 'good'}`} role={message.failed ? 'alert' : 'status'}>
      <span>{message.text}</span>
      <button type="button" onClick={() => notice.set(undefined)}>
        Dismiss
      </button>
    </div>
  );
}

interface ActionProps extends PressProps {
  run(): Promise<unknown>;
  /** Asked first. */
  question?: string;
  /** Shown under the question. */
  children?: ComponentChildren;
  /** Said afterwards, if it worked. */
  done?: string;
}

/** A button that changes something through the API. */
export function Action({ label, tone, hint, ...props }: ActionProps): JSX.Element {
  const [busy, setBusy] = useState(false);
  const [question, setQuestion] = useState<string>();
  const close = (): void => setQuestion(undefined);
  async function run(): Promise<void> {
    close();
    setBusy(true);
    notice.set(undefined);
    await props.run().then(
      () => props.done && announce(props.done),
      (error: Error) => notice.set({ text: `${label}: ${error.message}`, failed: true }),
    );
    // Until the page shows the change, this button would only make it again. After that, others take its place.
    await refreshAll();
    setBusy(false);
  }
  return (
    <>
      <Press
        {...{ label, tone, hint, busy }}
        onPress={props.question ? () => setQuestion(props.question) : run}
      />
      {question && (
        <Dialog label={label} onClose={close}>
          <p>{question}</p>
          {props.children}
          <div class="buttons">
            <Press label="Go back" onPress={close} />
            <Press label={label} tone="primary" onPress={run} />
          </div>
        </Dialog>
      )}
    </>
  );
}
