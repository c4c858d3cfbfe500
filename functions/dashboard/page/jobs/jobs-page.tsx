import type { JSX } from 'preact';
import type { Session } from '../../../../shared/contracts/access.js';
import type { JobList, StateCounts } from '../../../../shared/contracts/job.js';
import { NO_OWNER } from '../../../../shared/contracts/job-words.js';
import { JOB_STATES } from '../../../../shared/contracts/states.js';
import { usePolled } from '../api/polling.js';
import { apiAddress } from '../parts/api-address.js';
import { statusLabel } from '../parts/badge.js';
import { useKeptScroll } from '../parts/kept-place.js';
import { Empty } from '../parts/layout.js';
import { currentPlace, groupLinkOf, jobsLink, useTitle, withQuery } from '../parts/navigation.js';
import { SearchBox } from '../parts/search-box.js';
import { JobsTable } from './jobs-table.js';

const PAGE_SIZE = '50';

type Filter = Record<'q' | 'state' | 'group' | 'owner', string | null>;

// The API pages one way, so the way back is remembered: each cursor, with the one that led to it.
const cursorBefore = new Map<string, string | null>();

function filterOf(query: URLSearchParams): Filter {
  return {
    q: query.get('q'),
    state: query.get('state'),
    group: query.get('group'),
    owner: query.get('owner'),
  };
}

/** Runs a moment after the last key, by when another state or group may have been chosen. */
function search(q: string): void {
  location.replace(jobsLink({ ...filterOf(currentPlace().query), q }));
}

function StateFilter({ filter, counts }: { filter: Filter; counts?: StateCounts }): JSX.Element {
  const total = counts && Object.values(counts).reduce((sum, count) => sum + count);
  return (
    <nav class="tabs" aria-label="State">
      {[null, ...JOB_STATES].map((state) => (
        <a key={state} href={jobsLink({ ...filter, state })} aria-current={state === filter.state}>
          {statusLabel(state ?? 'all')}
          {counts && <span class="count">{(state ? counts[state] : total)?.toLocaleString('en')}</span>}
        </a>
      ))}
    </nav>
  );
}

function NoMatch({ more }: { more: boolean }): JSX.Element {
  return (
    <Empty title={more ? 'No match among these jobs' : 'No jobs match'}>
      <p>
        {more && 'Choose "Older" to search on. '}
        <a href="#/jobs">Show all jobs</a>
      </p>
    </Empty>
  );
}

function NoJobs({ needsToken }: { needsToken: boolean }): JSX.Element {
  const header = needsToken ? ' -H "Authorization: Bearer $BATON_TOKEN"' : '';
  return (
    <Empty title="No jobs yet">
      {needsToken && (
        <p>
          These commands take your token from the variable <code>BATON_TOKEN</code>, so export it first.
        </p>
      )}
      <p>Run a script, and follow its log:</p>
      <pre>{`echo 'print(42)' | baton run - --url ${apiAddress()}`}</pre>
      <p>Or submit one without installing anything:</p>
      <pre>{`curl ${apiAddress('jobs')}${header} -d '{"training_script": "print(42)"}'`}</pre>
      <p class="muted">
        A script of your own runs as <code>baton run train.py</code>. What it saves in $OUTPUT_DIR is
        checkpointed, and is there again if it has to move.
      </p>
    </Empty>
  );
}

function Pages({
  filter,
  cursor,
  next,
}: {
  filter: Filter;
  cursor: string | null;
  next: string | null;
}): JSX.Element {
  if (next) cursorBefore.set(next, cursor);
  const before = cursor && cursorBefore.get(cursor);
  return (
    <nav class="buttons pages" aria-label="Pages">
      {cursor && (
        <a class="button" href={jobsLink(filter)}>
          Newest
        </a>
      )}
      {before && (
        <a class="button" href={jobsLink({ ...filter, cursor: before })}>
          Newer
        </a>
      )}
      {next && (
        <a class="button" href={jobsLink({ ...filter, cursor: next })} onClick={() => scrollTo(0, 0)}>
          Older
        </a>
      )}
    </nav>
  );
}

export function JobsPage({ query, session }: { query: URLSearchParams; session: Session }): JSX.Element {
  const { role, authentication } = session;
  const filter = filterOf(query);
  const cursor = query.get('cursor');
  const path = withQuery('jobs', { ...filter, q: filter.q?.trim(), cursor, limit: PAGE_SIZE });
  const { value: list, refusal, stale } = usePolled<JobList>(path, 1500);
  // These count everyone's jobs, and a user sees only their own.
  const counted = usePolled<{ counts: StateCounts }>(role === 'admin' ? 'counts' : undefined, 1500);
  const newest = list?.jobs[0];
  useTitle('Jobs');
  useKeptScroll(list !== undefined);
  return (
    <>
      <div class="heading">
        <h1>Jobs</h1>
        {filter.group && (
          <a class="button chip" href={jobsLink({ ...filter, group: null })} title="Show all groups">
            Group: {filter.group} ×
          </a>
        )}
        {newest?.group && newest.group === filter.group && (
          <a class="button" href={groupLinkOf(newest, session)}>
            Compare runs
          </a>
        )}
        {filter.owner && (
          <a class="button chip" href={jobsLink({ ...filter, owner: null })} title="Show all owners">
            Owner: {filter.owner === NO_OWNER ? 'no named token' : filter.owner} ×
          </a>
        )}
        <SearchBox
          text={filter.q ?? ''}
          label="Search jobs"
          placeholder="Search name, group or id"
          hasShortcut
          onSearch={search}
        />
      </div>
      <StateFilter
        filter={filter}
        counts={filter.q || filter.group || filter.owner ? undefined : counted.value?.counts}
      />
      {refusal && <p class="note bad">{refusal}</p>}
      {list && (
        <div aria-busy={stale}>
          {list.jobs.length > 0 ? (
            <JobsTable jobs={list.jobs} session={session} />
          ) : query.toString() !== '' ? (
            <NoMatch more={list.next_cursor !== null} />
          ) : (
            <NoJobs needsToken={authentication} />
          )}
          {!stale && <Pages filter={filter} cursor={cursor} next={list.next_cursor} />}
        </div>
      )}
    </>
  );
}
