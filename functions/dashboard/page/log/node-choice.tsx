import type { JSX } from 'preact';
import type { Job } from '../../../../shared/contracts/job.js';

interface Props {
  job: Job;
  /** Undefined for all. */
  node: number | undefined;
  onChoose(node: number | undefined): void;
}

/** It names no workers, since a rank may have another in each attempt. */
export function NodeChoice({ job, node, onChoose }: Props): JSX.Element {
  const ranks = Math.max(1, ...job.attempts.map(({ members }) => members.length));
  return (
    <select
      aria-label="Node"
      value={node ?? ''}
      onChange={({ currentTarget: { value } }) => onChoose(value ? Number(value) : undefined)}
    >
      <option value="">All nodes</option>
      {Array.from({ length: ranks }, (_, rank) => (
        <option key={rank} value={rank}>
          Node {rank}
        </option>
      ))}
    </select>
  );
}
