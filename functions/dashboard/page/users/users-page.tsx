import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Session } from '../../../../shared/contracts/access.js';
import type { User, UserList } from '../../../../shared/contracts/user.js';
import { plural } from '../../../../shared/runtime/units.js';
import { usePolled } from '../api/polling.js';
import { Empty } from '../parts/layout.js';
import { currentPlace, useTitle, withQuery } from '../parts/navigation.js';
import { Press } from '../parts/press.js';
import { SearchBox } from '../parts/search-box.js';
import { LimitsDialog } from './limits-dialog.js';
import { UsersTable } from './users-table.js';

function search(q: string): void {
  location.replace(withQuery('#/users', { q, sort: currentPlace().query.get('sort') }));
}

function totalsOf(users: User[]): string {
  const sum = (field: 'gpus_in_use' | 'running_jobs' | 'queued_jobs'): number =>
    users.reduce((total, user) => total + user[field], 0);
  return [
    plural(users.length, 'user'),
    `${plural(sum('gpus_in_use'), 'GPU')} in use`,
    `${plural(sum('running_jobs'), 'job')} running`,
    `${sum('queued_jobs').toLocaleString('en')} queued`,
  ].join(' · ');
}

function NoUsers({ session }: { session: Session }): JSX.Element {
  return (
    <Empty title="No users yet">
      <p>Baton tells users apart by their tokens, and shares the machines among them. To add one:</p>
      <pre>baton tokens create NAME</pre>
      {!session.authentication && (
        <p class="muted">
          Tokens need BATON_ADMIN_TOKEN to be set. Without it, all jobs count as one user's.
        </p>
      )}
    </Empty>
  );
}

export function UsersPage({ query, session }: { query: URLSearchParams; session: Session }): JSX.Element {
  const { value, refusal } = usePolled<UserList>('users', 2000);
  const [editing, setEditing] = useState<{ user?: User }>();
  useTitle('Users');
  const isAdmin = session.role === 'admin';
  const [users, text] = [value?.users ?? [], query.get('q') ?? ''];
  const found = users.filter(({ name }) => (name ?? '').toLowerCase().includes(text.trim().toLowerCase()));
  return (
    <>
      <div class="heading">
        <h1>Users</h1>
        {users.length > 0 && <span class="muted">{totalsOf(users)}</span>}
        {users.length > 0 && (
          <SearchBox
            text={text}
            label="Search users"
            placeholder="Search by name"
            hasShortcut
            onSearch={search}
          />
        )}
        {isAdmin && (
          <Press label="Set limits" hint="Also for a user who is not listed" onPress={() => setEditing({})} />
        )}
      </div>
      {refusal && <p class="note bad">{refusal}</p>}
      {value && users.length === 0 && <NoUsers session={session} />}
      {users.length > 0 && found.length === 0 && (
        <Empty title="No user matches">
          <a href="#/users">Show all users</a>
        </Empty>
      )}
      {found.length > 0 && (
        <UsersTable
          users={found}
          query={query}
          session={session}
          anyGuarantee={users.some(({ guaranteed_gpus }) => guaranteed_gpus > 0)}
          onEdit={(user) => setEditing({ user })}
        />
      )}
      {editing && <LimitsDialog user={editing.user} onClose={() => setEditing(undefined)} />}
    </>
  );
}
