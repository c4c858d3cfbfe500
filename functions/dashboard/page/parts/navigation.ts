import { useEffect, useState } from 'preact/hooks';

/** Where the user is. It lives in the address's fragment, so every view can be linked to. */
export interface Place {
  section: string;
  id: string | undefined;
  query: URLSearchParams;
}

type Fields = Record<string, string | null | undefined>;

export function currentPlace(): Place {
  const [, section = 'jobs', id, query] = /^#\/(\w+)(?:\/(\w+))?(?:\?(.*))?$/.exec(location.hash) ?? [];
  return { section, id, query: new URLSearchParams(query) };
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

export function jobLink(id: string): string {
  return `#/jobs/${id}`;
}
