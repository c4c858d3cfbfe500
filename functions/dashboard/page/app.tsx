import type { JSX } from 'preact';
import type { Session } from '../../../shared/contracts/access.js';
import { isWorkerRole } from '../../../shared/contracts/states.js';
import { useOutage } from './api/outage.js';
import { usePolled } from './api/polling.js';
import { send } from './api/requests.js';
import { WorkersPage } from './fleet/workers-page.js';
import { GroupPage } from './group/group-page.js';
import { JobPage } from './job/job-page.js';
import { JobsPage } from './jobs/jobs-page.js';
import { Action, ActionNotice } from './parts/action.js';
import { backTo } from './parts/kept-place.js';
import { type Place, usePlace } from './parts/navigation.js';
import { ReviewerPage } from './review/reviewer-page.js';
import { UsersPage } from './users/users-page.js';

const SECTIONS = { jobs: 'Jobs', workers: 'Workers', users: 'Users' };

function sectionOf({ section }: Place, session: Session | undefined): keyof typeof SECTIONS {
  if (section === 'workers' || isWorkerRole(session?.role)) return 'workers';
  return section === 'users' ? 'users' : 'jobs';
}

function Page({ place, session }: { place: Place; session: Session }): JSX.Element {
  const [{ section, id, query }, { role }] = [place, session];
  if (section === 'jobs' && id)
    return isWorkerRole(role) ? (
      <ReviewerPage key={id} id={id} />
    ) : (
      <JobPage key={id} id={id} session={session} />
    );
  if (section === 'groups' && id && !isWorkerRole(role))
    return <GroupPage key={id} name={id} query={query} />;
  switch (sectionOf(place, session)) {
    case 'workers':
      return <WorkersPage session={session} />;
    case 'users':
      return <UsersPage query={query} session={session} />;
    case 'jobs':
      return <JobsPage query={query} session={session} />;
  }
}

async function signOut(): Promise<void> {
  await send('DELETE', 'session');
  location.reload();
}

export function App(): JSX.Element {
  const place = usePlace();
  const outage = useOutage();
  const { value: session, refusal } = usePolled<Session>('session', 60_000);
  const sections = Object.entries(SECTIONS).filter(
    ([name]) => name === 'workers' || !isWorkerRole(session?.role),
  );
  return (
    <>
      <header class="top">
        <a class="brand" href="#/jobs">
          <img src="assets/icon.svg" alt="" width="22" height="22" />
          <span>Baton</span>
        </a>
        <nav aria-label="Sections">
          {sections.map(([name, title]) => (
            <a
              key={name}
              href={place.id && name === 'jobs' ? backTo('#/jobs') : `#/${name}`}
              aria-current={name === sectionOf(place, session) ? 'page' : undefined}
            >
              {title}
            </a>
          ))}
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
        {session ? <Page place={place} session={session} /> : refusal && <p class="note bad">{refusal}</p>}
      </main>
    </>
  );
}
