import type { ComponentChildren, JSX } from 'preact';
import { formatDuration } from '../../../../shared/runtime/units.js';
import { serverNow } from '../api/requests.js';

interface Titled {
  title: string;
  children: ComponentChildren;
}

export function Card({ title, tools, children }: Titled & { tools?: ComponentChildren }): JSX.Element {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {tools}
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, children }: Titled): JSX.Element {
  return (
    <section class="card empty">
      <h2>{title}</h2>
      {children}
    </section>
  );
}

/** One entry of a description list. Without a value it is left out. */
export function Fact({ title, children }: Titled): JSX.Element | null {
  if (!children) return null;
  return (
    <div>
      <dt>{title}</dt>
      <dd>{children}</dd>
    </div>
  );
}

export function Ago({ time }: { time: string }): JSX.Element {
  const seconds = Math.floor((serverNow() - Date.parse(time)) / 1000);
  return (
    <time dateTime={time} title={new Date(time).toLocaleString()}>
      {seconds < 2 ? 'just now' : `${formatDuration(seconds * 1000)} ago`}
    </time>
  );
}
