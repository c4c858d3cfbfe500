import { expect, test } from 'vitest';
import { nodes, nodesApart } from '../chaos/nodes.js';
import { PATIENCE_SECONDS, runScenario } from '../chaos/scenario.js';
import { canMakeNetworks } from '../support/networks.js';

test('every checkpoint holds one step from all ranks while workers and Redis fail', {
  timeout: (PATIENCE_SECONDS + 120) * 1000,
}, async () => {
  const { faults, attempts } = await runScenario(canMakeNetworks() ? nodesApart : nodes, 1, 15);
  expect(faults).toBeGreaterThan(1);
  expect((attempts.lost ?? 0) + (attempts.drained ?? 0)).toBeGreaterThan(0);
});
