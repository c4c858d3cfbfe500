import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';

const TYPING_PAUSE_MS = 250;

interface Props {
  text: string;
  label: string;
  placeholder: string;
  /** Whether `/` leads to it. */
  hasShortcut?: boolean;
  onSearch(text: string): void;
  /** For Enter on a text that has been searched for already. */
  onEnter?(event: KeyboardEvent): void;
}

export function SearchBox({ text, label, placeholder, hasShortcut, onSearch, onEnter }: Props): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  const timer = useRef<ReturnType<typeof setTimeout> | undefined>(undefined);

  // The address is behind the box while someone types, and must not undo their last letters.
  useEffect(() => {
    if (input.current && timer.current === undefined) input.current.value = text;
  }, [text]);

  useEffect(() => {
    function focusOnSlash(event: KeyboardEvent): void {
      if (!hasShortcut || event.key !== '/' || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      input.current?.select();
    }
    addEventListener('keydown', focusOnSlash);
    return () => {
      removeEventListener('keydown', focusOnSlash);
      clearTimeout(timer.current);
    };
  }, []);

  function searchNow(): void {
    clearTimeout(timer.current);
    timer.current = undefined;
    onSearch(input.current?.value ?? '');
  }

  function searchSoon(): void {
    clearTimeout(timer.current);
    timer.current = setTimeout(searchNow, TYPING_PAUSE_MS);
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (event.key !== 'Enter') return;
    if (timer.current === undefined) onEnter?.(event);
    else searchNow();
  }

  return (
    <label class="search">
      <input
        ref={input}
        type="search"
        aria-label={label}
        aria-keyshortcuts={hasShortcut ? '/' : undefined}
        placeholder={placeholder}
        maxLength={200}
        onInput={searchSoon}
        onKeyDown={onKeyDown}
      />
      {hasShortcut && <kbd class="wide-only">/</kbd>}
    </label>
  );
}
