import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import type { Comparison, Run } from '../../../../shared/contracts/comparison.js';
import { NO_OWNER } from '../../../../shared/contracts/job-words.js';
import { runsAsCsv } from '../../../../shared/contracts/run-columns.js';
import { hasEnded, JOB_STATES } from '../../../../shared/contracts/states.js';
import { plural } from '../../../../shared/runtime/units.js';
import { Observable } from '../api/observable.js';
import { usePolled } from '../api/polling.js';
import { statusLabel } from '../parts/badge.js';
import { useKeptScroll } from '../parts/kept-place.js';
import { Empty } from '../parts/layout.js';
import { jobsLink, useTitle, withQuery } from '../parts/navigation.js';
import { type Table, tableOf, tickedIn } from './group-view.js';
import type { Marks, Pointed } from './marks.js';
import { coloredOf, useColors } from './run-colors.js';
import { RunCurves } from './run-curves.js';
import { namesOf } from './run-names.js';
import { RunsTable } from './runs-table.js';

interface Props {
  name: string;
  query: URLSearchParams;
}

function countsOf(runs: Run[]): string {
  const states = JOB_STATES.flatMap((state) => {
    const count = runs.filter((run) => run.state === state).length;
    return count > 0 ? `${count} ${statusLabel(state).toLowerCase()}` : [];
  });
  return `${plural(runs.length, 'run')}: ${states.join(', ')}`;
}

function downloadCsv(name: string, { runs, columns }: Table): void {
  const href = URL.createObjectURL(new Blob([runsAsCsv(runs, columns)], { type: 'text/csv' }));
  Object.assign(document.createElement('a'), { href, download: `${name}.csv` }).click();
  URL.revokeObjectURL(href);
}

function Runs({
  name,
  query,
  path,
  comparison,
}: Props & { path: string; comparison: Comparison }): JSX.Element {
  const table = useMemo(() => tableOf(comparison, query), [comparison, query]);
  const owner = query.get('owner');
  const ticked = tickedIn(query);
  const ids = table.runs.map(({ job_id }) => job_id);
  const marks: Marks = {
    names: useMemo(() => namesOf(table.runs, table.columns), [table]),
    colors: useColors(comparison.columns.metrics.length > 0 ? coloredOf(ids, ticked) : []),
    ticked,
    pointed: useMemo(() => new Observable<Pointed>(undefined), []),
  };
  const leftOut = comparison.left_out > 0 ? `Left out: ${plural(comparison.left_out, 'older job')}.` : [];
  const mayChange = comparison.unread_lines > 0 || table.runs.some(({ state }) => !hasEnded(state));
  useKeptScroll(true);
  return (
    <>
      <div class="heading">
        <h1>{name}</h1>
        <span class="muted">
          {owner && owner !== NO_OWNER && `by ${owner} · `}
          {countsOf(table.runs)}
        </span>
        <span class="buttons">
          <a class="button" href={jobsLink({ group: name, owner })}>
            List jobs
          </a>
          <button type="button" onClick={() => downloadCsv(name, table)}>
            Download CSV
          </button>
        </span>
      </div>
      {[leftOut, comparison.warnings].flat().map((warning) => (
        <p key={warning} class="note warn">
          {warning}
        </p>
      ))}
      <RunCurves path={path} query={query} table={table} marks={marks} mayChange={mayChange} />
      <section class="card" aria-label="Runs">
        <RunsTable table={table} marks={marks} />
      </section>
    </>
  );
}

export function GroupPage({ name, query }: Props): JSX.Element | null {
  const path = `groups/${encodeURIComponent(name)}`;
  // A browser takes these names for steps in the path, however they are escaped.
  const isDots = name === '.' || name === '..';
  const { value, ...polled } = usePolled<Comparison>(
    isDots ? undefined : withQuery(`${path}/runs`, { owner: query.get('owner') }),
    2000,
  );
  const refusal = isDots ? `A browser cannot ask for this name. Run: baton compare ${name}` : polled.refusal;
  useTitle(name);
  if (refusal) {
    return (
      <Empty title="This group cannot be shown">
        <p>{refusal}</p>
        <a href="#/jobs">Show all jobs</a>
      </Empty>
    );
  }
  return value ? <Runs name={name} query={query} path={path} comparison={value} /> : null;
}
