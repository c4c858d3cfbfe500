import type { Points } from '../../shared/contracts/metrics.js';

/** At most `most` points: the two ends, and the lowest and highest of each stretch between them. */
export function thinned(points: Points, most: number): Points {
  return withHighsAndLows(points, most, ([, y]) => y);
}

export function withHighsAndLows<Item>(items: Item[], most: number, of: (item: Item) => number): Item[] {
  if (items.length <= most) return items;
  const stretches = Math.floor((most - 2) / 2);
  const kept = items.slice(0, most > 1 ? 1 : 0);
  for (let index = 0; index < stretches; index++) {
    const edge = (at: number): number => 1 + Math.floor((at * (items.length - 2)) / stretches);
    const stretch = items.slice(edge(index), edge(index + 1));
    const low = stretch.reduce((a, b) => (of(b) < of(a) ? b : a));
    const high = stretch.reduce((a, b) => (of(b) > of(a) ? b : a));
    kept.push(...stretch.filter((item) => item === low || item === high));
  }
  return [...kept, ...items.slice(-1)];
}
