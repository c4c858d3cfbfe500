import type { JSX } from 'preact';
import { SearchBox } from '../parts/search-box.js';
import type { LogSearch } from './log-search.js';

function standingOf({ problem, matches, chosen, isWhole }: LogSearch): string {
  if (problem) return problem;
  if (matches.length === 0) return isWhole ? 'No match' : 'Searching…';
  const [place, count] = [Math.min(chosen + 1, matches.length), matches.length];
  return `${place.toLocaleString('en')} of ${count.toLocaleString('en')}${isWhole ? '' : '+'}`;
}

interface Props {
  search: LogSearch | undefined;
  onSearch(text: string): void;
  onStep(by: 1 | -1): void;
}

export function SearchTools({ search, onSearch, onStep }: Props): JSX.Element {
  return (
    <span class="log-search">
      <SearchBox
        text={search?.text ?? ''}
        label="Search the log"
        placeholder="Search the log"
        hasShortcut
        onSearch={onSearch}
        onEnter={({ shiftKey }) => onStep(shiftKey ? -1 : 1)}
      />
      {search && search.matches.length > 0 && (
        <>
          <button type="button" aria-label="Previous match" title="Shift+Enter" onClick={() => onStep(-1)}>
            ↑
          </button>
          <button type="button" aria-label="Next match" title="Enter" onClick={() => onStep(1)}>
            ↓
          </button>
        </>
      )}
      {search && (
        <span class="muted" role="status">
          {standingOf(search)}
        </span>
      )}
    </span>
  );
}

/** A line with each place marked that holds `sought`, in any case. */
export function Marked({ text, sought }: { text: string; sought: string }): JSX.Element {
  const pattern = new RegExp(`(${sought.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')})`, 'iu');
  const parts = sought ? text.split(pattern) : [text];
  return <>{parts.map((part, index) => (index % 2 === 1 ? <mark key={index}>{part}</mark> : part))}</>;
}
