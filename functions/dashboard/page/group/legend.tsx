import type { JSX } from 'preact';
import { shownValue } from '../../../../shared/contracts/run-columns.js';
import { jobLink } from '../parts/navigation.js';
import { sharedWords } from '../parts/shared-words.js';
import { choose, type Table } from './group-view.js';
import { type Marks, pointingAt } from './marks.js';

/** The runs in colour. What they all have in common is said once. */
export function Legend({
  table: { runs, sort, sortedColumn },
  marks,
}: {
  table: Table;
  marks: Marks;
}): JSX.Element {
  const colored = runs.filter(({ job_id }) => marks.colors.has(job_id));
  const areTicked = colored.some(({ job_id }) => marks.ticked.includes(job_id));
  const which = colored.length < runs.length ? `First ${colored.length}` : 'All runs';
  const partsOf = (jobId: string): string[] => marks.names.get(jobId)?.full ?? [];
  const shared = sharedWords(colored.map(({ job_id }) => partsOf(job_id)));
  const labelOf = (jobId: string): string | undefined =>
    partsOf(jobId)
      .filter((part) => !shared.includes(part))
      .join(' ') || marks.names.get(jobId)?.short;
  return (
    <div class="legend">
      <header class="muted">
        <span>
          {areTicked ? 'Ticked runs' : which}
          {sort && `, by ${sort.by}`}
        </span>
        {areTicked && (
          <button type="button" onClick={() => choose({ runs: null })}>
            Untick all
          </button>
        )}
      </header>
      <ol>
        {colored.map((run) => (
          <li key={run.job_id} {...pointingAt(run.job_id, marks)}>
            <i class="swatch" style={{ background: marks.colors.get(run.job_id) }} />
            <a href={jobLink(run.job_id)}>{labelOf(run.job_id)}</a>
            {sortedColumn && <span class="clip">{shownValue(run, sortedColumn)}</span>}
          </li>
        ))}
      </ol>
      {shared.length > 0 && <p class="muted">All of these have {shared.join(' ')}</p>}
    </div>
  );
}
