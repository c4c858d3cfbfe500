// Secrets never go to the store, so a sealed batch carries them in Redis for whoever has to finish it.
type Secrets = Record<string, string> | undefined;

/** Takes the secrets of each job in turn. A sweep's jobs mostly have the same, which are written once. */
export function encodeBatchSecrets(byJob: Secrets[]): string | undefined {
  const jobsOfSet = new Map<string, number[]>();
  for (const [index, secrets] of byJob.entries()) {
    if (Object.keys(secrets ?? {}).length === 0) continue;
    const set = JSON.stringify(secrets);
    if (!jobsOfSet.get(set)?.push(index)) jobsOfSet.set(set, [index]);
  }
  return jobsOfSet.size > 0 ? JSON.stringify([...jobsOfSet]) : undefined;
}

/** By each job's place in its batch. */
export function decodeBatchSecrets(encoded = '[]'): Map<number, Secrets> {
  const sets: [string, number[]][] = JSON.parse(encoded);
  return new Map(
    sets.flatMap(([set, indexes]) => {
      const secrets: Secrets = JSON.parse(set);
      return indexes.map((index) => [index, secrets] as const);
    }),
  );
}
