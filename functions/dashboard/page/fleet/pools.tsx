import type { JSX } from 'preact';
import type { Machine, Pool } from '../../../../shared/contracts/pool.js';
import {
  describeOffer,
  describeRetry,
  machinesIn,
  problemLines,
} from '../../../../shared/contracts/pool-words.js';
import { serverNow } from '../api/requests.js';
import { Badge } from '../parts/badge.js';
import { Ago, Card } from '../parts/layout.js';

function Problem({ pool }: { pool: Pool }): JSX.Element | null {
  const lines = problemLines(pool);
  if (lines.length === 0) return null;
  const retry = describeRetry(pool, serverNow());
  return (
    <div class="note bad problem">
      <pre>{lines.join('\n')}</pre>
      {retry && <p class="muted">{retry}</p>}
    </div>
  );
}

function Machines({ machines }: { machines: Machine[] }): JSX.Element {
  return (
    <ul class="machines" aria-label="Machines that are not running">
      {machines.map(({ worker_id, state, launched_at }) => (
        <li key={worker_id}>
          <Badge status={state} />
          <span>{worker_id}</span>
          <span class="muted wide-only">
            launched <Ago time={launched_at} />
          </span>
        </li>
      ))}
    </ul>
  );
}

function PoolRow({ pool }: { pool: Pool }): JSX.Element {
  const { name, wanted, starting, running, min, max } = pool;
  // A running machine has its worker's card.
  const others = (['lost', 'starting', 'stopping'] as const).flatMap((state) => machinesIn(pool, state));
  return (
    <li aria-label={name}>
      <strong>{name}</strong>
      <span>
        {wanted} wanted · {starting} starting · {running} running
      </span>
      <span class="muted">
        min {min} · max {max}
      </span>
      <span class="muted">{describeOffer(pool.offers).join(' · ')}</span>
      <Problem pool={pool} />
      {others.length > 0 && <Machines machines={others} />}
    </li>
  );
}

export function Pools({ pools }: { pools: Pool[] }): JSX.Element {
  return (
    <Card
      title="Pools"
      tools={<span class="muted">They start machines on demand, and are tried in this order.</span>}
    >
      <ol class="pools">
        {pools.map((pool) => (
          <PoolRow key={pool.name} pool={pool} />
        ))}
      </ol>
    </Card>
  );
}
