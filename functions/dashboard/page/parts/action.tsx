import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { Observable, useObserved } from '../api/observable.js';
import { refreshAll } from '../api/polling.js';

// Kept apart from the button, which often vanishes with the change that it made, or that made it fail.
const notice = new Observable<{ text: string; failed: boolean } | undefined>(undefined);
addEventListener('hashchange', () => notice.set(undefined));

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

interface ActionProps {
  label: string;
  run(): Promise<unknown>;
  tone?: 'primary' | 'danger';
  hint?: string;
  /** Asked first. */
  question?: string;
  /** Said afterwards, if it worked. */
  done?: string;
}

function Confirmation(props: ActionProps & { onAnswer(yes: boolean): void }): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog
      ref={dialog}
      aria-label={props.label}
      onClose={({ currentTarget }) => props.onAnswer(currentTarget.returnValue === 'yes')}
    >
      <p>{props.question}</p>
      <div class="buttons">
        <button type="button" onClick={() => dialog.current?.close()}>
          Go back
        </button>
        <button type="button" class="primary" onClick={() => dialog.current?.close('yes')}>
          {props.label}
        </button>
      </div>
    </dialog>
  );
}

/** A button that changes something through the API. */
export function Action(props: ActionProps): JSX.Element {
  const [stage, setStage] = useState<'ready' | 'asking' | 'running'>('ready');
  async function run(): Promise<void> {
    setStage('running');
    notice.set(undefined);
    await props.run().then(
      () => props.done && notice.set({ text: props.done, failed: false }),
      (error: Error) => notice.set({ text: `${props.label}: ${error.message}`, failed: true }),
    );
    setStage('ready');
    refreshAll();
  }
  function press(): void {
    if (stage !== 'ready') return;
    if (props.question) setStage('asking');
    else void run();
  }
  return (
    <>
      <button
        type="button"
        class={props.tone}
        title={props.hint}
        aria-busy={stage === 'running'}
        onClick={press}
      >
        {props.label}
      </button>
      {stage === 'asking' && (
        <Confirmation {...props} onAnswer={(yes) => (yes ? run() : setStage('ready'))} />
      )}
    </>
  );
}
