import type { JSX } from 'preact';
import type { Session } from '../../../shared/contracts/access.js';
import { isWorkerRole, type Role } from '../../../shared/contracts/states.js';
import { useOutage } from './api/outage.js';
import { usePolled } from './api/polling.js';
import { send } from './api/requests.js';
import { WorkersPage } from './fleet/workers-page.js';
import { JobPage } from './job/job-page.js';
import { JobsPage } from './jobs/jobs-page.js';
import { Action, ActionNotice } from './parts/action.js';
import { type Place, usePlace } from './parts/navigation.js';
import { ReviewerPage } from './review/reviewer-page.js';

function Page({ place, role }: { place: Place; role: Role }): JSX.Element {
  const { section, id, query } = place;
  if (section === 'jobs' && id)
    return isWorkerRole(role) ? <ReviewerPage key={id} id={id} /> : <JobPage key={id} id={id} role={role} />;
  if (section === 'workers' || isWorkerRole(role)) return <WorkersPage role={role} />;
  return <JobsPage query={query} role={role} />;
}

async function signOut(): Promise<void> {
  await send('DELETE', 'session');
  location.reload();
}

export function App(): JSX.Element {
  const place = usePlace();
  const outage = useOutage();
  const { value: session, refusal } = usePolled<Session>('session', 60_000);
  const onWorkers = place.section === 'workers' || isWorkerRole(session?.role);
  return (
    <>
      <header class="top">
        <a class="brand" href="#/jobs">
          <img src="assets/icon.svg" alt="" width="22" height="22" />
          Baton
        </a>
        <nav aria-label="Sections">
          {!isWorkerRole(session?.role) && (
            <a href="#/jobs" aria-current={onWorkers ? undefined : 'page'}>
              Jobs
            </a>
          )}
          <a href="#/workers" aria-current={onWorkers ? 'page' : undefined}>
            Workers
          </a>
          {session?.role === 'admin' && <a href="admin/queues">Queues</a>}
        </nav>
        <span class={`badge plain wide-only ${outage ? 'bad' : 'good'}`}>{outage ? 'Offline' : 'Live'}</span>
        {session?.authentication && (
          <>
            <span class="muted wide-only">{session.name ?? session.role}</span>
            <Action label="Sign out" run={signOut} />
          </>
        )}
      </header>
      {outage && (
        <p class="outage" role="alert">
          <strong>Baton is not answering.</strong> {outage} What you see may be out of date; this page keeps
          trying.
        </p>
      )}
      <main>
        <ActionNotice />
        {session ? <Page place={place} role={session.role} /> : refusal && <p class="note bad">{refusal}</p>}
      </main>
    </>
  );
}
