import type { JSX } from 'preact';

/** An attempt's workers, each with its rank if there are several. */
export function Members({ workers }: { workers: string[] }): JSX.Element {
  if (workers.length === 1) return <>{workers[0]}</>;
  return (
    <span class="members">
      {workers.map((worker, rank) => (
        <span key={worker} title={`Node ${rank}`}>
          <small class="rank">{rank}</small> {worker}{' '}
        </span>
      ))}
    </span>
  );
}
