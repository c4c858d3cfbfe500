import { Observable, useObserved } from './observable.js';

// By path, because one route may answer while another needs the part that is away.
const causes = new Map<string, string>();
const outage = new Observable<string | undefined>(undefined);

export function noteOutage(path: string, cause: string | undefined): void {
  if (cause) causes.set(path, cause);
  else causes.delete(path);
  outage.set([...causes.values()].at(-1));
}

/** Why the page is not live, if it is not. */
export function useOutage(): string | undefined {
  return useObserved(outage);
}
