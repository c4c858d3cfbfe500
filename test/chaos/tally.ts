const SECTIONS = [
  'faults',
  'jobs',
  'attempts lost or handed off, by job',
  'workers started',
  'attempts by worker',
  'attempts by outcome',
  'also seen',
] as const;
type Section = (typeof SECTIONS)[number];

/** What a run has done, by kind. */
export class Tally {
  private readonly counts = new Map(SECTIONS.map((section) => [section, new Map<string, number>()]));

  /** Adding 0 makes a kind show in the report. */
  add(section: Section, kind: string, count = 1): void {
    this.counts.get(section)?.set(kind, this.of(section, kind) + count);
  }

  addAll(other: Tally): void {
    for (const [section, kinds] of other.counts)
      for (const [kind, count] of kinds) this.add(section, kind, count);
  }

  of(section: Section, kind: string): number {
    return this.counts.get(section)?.get(kind) ?? 0;
  }

  total(section: Section): number {
    return [...(this.counts.get(section)?.values() ?? [])].reduce((sum, count) => sum + count, 0);
  }

  report(): string {
    const linesOf = ([section, kinds]: [Section, Map<string, number>]) => [
      section === 'also seen' ? `\n${section}:` : `\n${section}: ${this.total(section)}`,
      ...[...kinds]
        .sort(([a], [b]) => a.localeCompare(b))
        .map(([kind, count]) => `${String(count).padStart(7)}  ${kind}`),
    ];
    return [...this.counts].flatMap(linesOf).join('\n');
  }
}
