import { useRef } from 'preact/hooks';

/** As many as group.css has. */
const COLORS = 8;
const FIRST_FEW = 5;

/** The runs in colour: those that are ticked, or else the first few. */
export function coloredOf(sorted: string[], ticked: string[]): string[] {
  const chosen = sorted.filter((id) => ticked.includes(id));
  if (chosen.length > 0) return chosen;
  return sorted.length <= COLORS ? sorted : sorted.slice(0, FIRST_FEW);
}

/** A run keeps its colour for as long as it has one, however the order changes. */
export function useColors(ids: string[]): Map<string, string> {
  const numbers = useRef(new Map<string, number>()).current;
  for (const id of numbers.keys()) if (!ids.includes(id)) numbers.delete(id);
  for (const id of ids.filter((each) => !numbers.has(each))) {
    const taken = new Set(numbers.values());
    let free = 0;
    while (taken.has(free)) free++;
    numbers.set(id, free);
  }
  return new Map(ids.map((id) => [id, `var(--run-${(numbers.get(id) ?? 0) % COLORS})`]));
}
