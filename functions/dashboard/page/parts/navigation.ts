import { useEffect, useState } from 'preact/hooks';
import type { Session } from '../../../../shared/contracts/access.js';
import type { Job } from '../../../../shared/contracts/job.js';
import { NO_OWNER } from '../../../../shared/contracts/job-words.js';

/** Where the user is. It lives in the address's fragment, so every view can be linked to. */
export interface Place {
  section: string;
  id: string | undefined;
  query: URLSearchParams;
}

type Fields = Record<string, string | null | undefined>;

// A group's name is any text. A job's id goes into paths as it is.
const ADDRESS = /^#\/(\w+)(?:\/((?<=^#\/groups\/)[^?]+|\w+))?(?:\?(.*))?$/;

/** Someone who types an address leaves a % as it is. */
function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function currentPlace(): Place {
  const [, section = 'jobs', id, query] = ADDRESS.exec(location.hash) ?? [];
  return { section, id: id && decoded(id), query: new URLSearchParams(query) };
}

export function usePlace(): Place {
  const [place, setPlace] = useState(currentPlace);
  useEffect(() => {
    const update = (): void => setPlace(currentPlace());
    addEventListener('hashchange', update);
    update();
    return () => removeEventListener('hashchange', update);
  }, []);
  return place;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Baton`;
  }, [title]);
}

export function withQuery(path: string, fields: Fields): string {
  const given = Object.entries(fields).filter((field): field is [string, string] => Boolean(field[1]));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

export function jobsLink(fields: Fields): string {
  return withQuery('#/jobs', fields);
}

export function groupLink(name: string, fields: Fields = {}): string {
  return withQuery(`#/groups/${encodeURIComponent(name.toWellFormed())}`, fields);
}

/** Each user has their own group of a name, so an admin's link to a colleague's must say whose it is. */
export function groupLinkOf({ group, submitted_by: owner }: Job, viewer: Session): string {
  return groupLink(group ?? '', { owner: owner === viewer.name ? null : (owner ?? NO_OWNER) });
}

export function jobLink(id: string): string {
  return `#/jobs/${id}`;
}
