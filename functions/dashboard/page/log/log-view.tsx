import type { JSX } from 'preact';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { Job } from '../../../../shared/contracts/job.js';
import { plainText } from '../../../../shared/runtime/terminal-codes.js';
import { logPath } from '../api/requests.js';
import { Card } from '../parts/layout.js';
import { LogPages } from './log-pages.js';
import { isLongRead } from './log-scan.js';
import { LogSearch } from './log-search.js';
import { NodeChoice } from './node-choice.js';
import { Marked, SearchTools } from './search-tools.js';

const ROW_PX = 19;
const ROWS_IN_VIEW = 22;
// Browsers cap an element's height, so past this a pixel of scrolling stands for more than a pixel of log.
const TALLEST_PX = 8_000_000;
const KEY_ROWS: Record<string, number> = {
  ArrowUp: -1,
  ArrowDown: 1,
  PageUp: 1 - ROWS_IN_VIEW,
  PageDown: ROWS_IN_VIEW - 1,
  Home: Number.NEGATIVE_INFINITY,
  End: Number.POSITIVE_INFINITY,
};

function scrollAcrossToMatch(log: HTMLElement): void {
  const mark = log.querySelector('.found mark');
  if (!mark) return;
  const right = mark.getBoundingClientRect().right - log.getBoundingClientRect().left + log.scrollLeft;
  log.scrollLeft = right < log.clientWidth ? 0 : right - (3 * log.clientWidth) / 4;
}

/** Only the rows in view exist, so a log of any length costs the same. */
export function LogView({ job }: { job: Job }): JSX.Element {
  const { job_id: jobId, log_lines: lines } = job;
  const [node, setNode] = useState<number | undefined>(undefined);
  const [, setLoads] = useState(0);
  const redraw = (): void => setLoads((loads) => loads + 1);
  const pages = useMemo(() => new LogPages({ jobId, node }, redraw), [jobId, node]);
  const [sought, setSought] = useState('');
  const search = useMemo(
    () => (sought ? new LogSearch({ jobId, node }, sought, redraw) : undefined),
    [jobId, node, sought],
  );
  /** Counted, so that a step to the only match brings it back into view. */
  const [steps, setSteps] = useState(0);
  /** Rows above the view. Undefined while the view follows the end. */
  const [held, setHeld] = useState<number | undefined>(undefined);
  const scroller = useRef<HTMLDivElement>(null);
  const placedAt = useRef(0);

  const { rows: allRows, lines: searched } = pages.extent(lines);
  const rows = Math.min(allRows, ROWS_IN_VIEW);
  const mostAbove = allRows - rows;
  const above = Math.min(held ?? mostAbove, mostAbove);
  const rangePx = Math.min(mostAbove * ROW_PX, TALLEST_PX);
  const first = Math.floor(above) + 1;
  const last = Math.min(allRows, Math.ceil(above) + rows);
  const moveTo = (row: number): void => setHeld(row >= mostAbove ? undefined : Math.max(0, row));

  const foundLine = search?.matches[search.chosen];
  // The search may be ahead of what the page knows of the log's length.
  const foundRow = foundLine !== undefined && foundLine <= lines ? pages.rowOf(foundLine) : undefined;
  const isFoundLoaded =
    foundRow !== undefined && foundRow >= first && foundRow <= last && !!pages.row(foundRow);

  useEffect(() => search?.cover(lines), [search, lines]);
  useEffect(() => () => search?.close(), [search]);
  useEffect(() => {
    if (foundRow) setHeld(Math.max(0, foundRow - ROWS_IN_VIEW / 2));
  }, [search, foundRow, steps]);
  useEffect(() => {
    if (scroller.current) scrollAcrossToMatch(scroller.current);
  }, [search, foundRow, isFoundLoaded]);
  useEffect(() => pages.show(first, last, lines), [pages, first, last, lines]);
  useEffect(() => () => pages.close(), [pages]);
  useLayoutEffect(() => {
    const wantedPx = mostAbove && (above / mostAbove) * rangePx;
    if (!scroller.current || Math.abs(placedAt.current - wantedPx) < 1) return;
    scroller.current.scrollTop = wantedPx;
    placedAt.current = scroller.current.scrollTop;
  }, [above, mostAbove, rangePx]);

  function onScroll(): void {
    const top = scroller.current?.scrollTop ?? 0;
    if (top === placedAt.current) return;
    placedAt.current = top;
    moveTo(top > rangePx - 2 ? mostAbove : (top / rangePx) * mostAbove);
  }

  function onKeyDown(event: KeyboardEvent): void {
    const step = KEY_ROWS[event.key];
    if (step === undefined) return;
    event.preventDefault();
    moveTo(Math.round(above) + step);
  }

  function choose(chosen: number | undefined): void {
    setNode(chosen);
    setHeld(undefined);
  }

  function stepToMatch(by: 1 | -1): void {
    search?.step(by);
    setSteps(steps + 1);
  }

  const progress = isLongRead(lines - searched)
    ? ` in the first ${Math.floor((100 * searched) / lines)}%`
    : '';
  const tools = (
    <span class="buttons">
      <span class="muted">
        {pages.problem ?? `${allRows.toLocaleString('en')} line${allRows === 1 ? '' : 's'}${progress}`}
      </span>
      {job.nodes > 1 && <NodeChoice job={job} node={node} onChoose={choose} />}
      {mostAbove > 0 && node === undefined && (
        <input
          class="line-number"
          inputMode="numeric"
          aria-label="Go to line"
          placeholder="Go to line"
          onInput={({ currentTarget: { value } }) =>
            /\d/.test(value) && moveTo(Number(value.replace(/\D/g, '')) - 1)
          }
        />
      )}
      {mostAbove > 0 && (
        <button
          type="button"
          aria-pressed={held === undefined}
          onClick={() => setHeld(held === undefined ? above : undefined)}
        >
          Follow
        </button>
      )}
      <a
        class="button"
        href={logPath({ jobId, node })}
        download={`${jobId}${node === undefined ? '' : `-node-${node}`}.log`}
      >
        Download log
      </a>
    </span>
  );
  return (
    <Card
      title="Log"
      tools={[<SearchTools key="search" search={search} onSearch={setSought} onStep={stepToMatch} />, tools]}
    >
      <div
        ref={scroller}
        class="log"
        role="log"
        aria-live="off"
        aria-label="Log lines"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
        tabIndex={0}
        onScroll={onScroll}
        onKeyDown={onKeyDown}
        style={{
          '--row': `${ROW_PX}px`,
          '--rows': Math.min(lines, ROWS_IN_VIEW),
          '--digits': String(lines).length,
          '--node-digits': String(job.nodes - 1).length,
        }}
      >
        <div class="log-height" style={{ '--range': `${rangePx}px` }}>
          <div class="log-window">
            <div style={{ marginTop: `${(first - 1 - above) * ROW_PX}px` }}>
              {Array.from({ length: last - first + 1 }, (_, index) => {
                const line = pages.row(first + index);
                const number = node === undefined ? first + index : line?.line;
                return (
                  <div
                    key={first + index}
                    class={`log-line ${line?.source ?? ''} ${first + index === foundRow ? 'found' : ''}`}
                    data-line={number}
                  >
                    {line?.node !== undefined && <span class="log-node" data-node={line.node} />}
                    {line && <Marked text={plainText(line.text)} sought={sought} />}
                  </div>
                );
              })}
            </div>
          </div>
        </div>
      </div>
    </Card>
  );
}
