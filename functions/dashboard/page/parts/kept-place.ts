import { useLayoutEffect } from 'preact/hooks';

const PLACES_KEPT = 50;

// A page is empty until the API has answered, so the browser's own restoring would find nothing to scroll.
history.scrollRestoration = 'manual';

const scrolls = new Map<string, ScrollToOptions[]>();
let cameFrom = '';

/** The window, and the boxes that scroll inside it. */
function scrollers(): Element[] {
  return [document.documentElement, ...document.querySelectorAll('[data-keeps-scroll]')];
}

// This runs while the page that is being left is still drawn.
addEventListener('hashchange', ({ oldURL }) => {
  cameFrom = new URL(oldURL).hash || '#/jobs';
  scrolls.delete(cameFrom);
  scrolls.set(
    cameFrom,
    scrollers().map(({ scrollTop, scrollLeft }) => ({ top: scrollTop, left: scrollLeft })),
  );
  for (const oldest of [...scrolls.keys()].slice(0, -PLACES_KEPT)) scrolls.delete(oldest);
});

/** Scrolls to where the user left this address, once the page has its content. */
export function useKeptScroll(isDrawn: boolean): void {
  useLayoutEffect(() => {
    const kept = isDrawn ? scrolls.get(location.hash || '#/jobs') : undefined;
    for (const [index, position] of kept?.entries() ?? []) scrollers()[index]?.scrollTo(position);
  }, [isDrawn]);
}

/** The link, or if the user has just come from that page, its address with the filters that it had. */
export function backTo(link: string): string {
  return cameFrom.split('?')[0] === link.split('?')[0] ? cameFrom : link;
}
