import { expect, test } from 'vitest';
import { nodes, nodesApart } from '../chaos/nodes.js';
import { PATIENCE_SECONDS, runScenario } from '../chaos/scenario.js';
import { canMakeNetworks } from '../support/networks.js';

test('every checkpoint holds one step from all ranks while workers and Redis fail', {
  timeout: (PATIENCE_SECONDS + 120) * 1000,
}, async () => {
  const tally = await runScenario(canMakeNetworks() ? nodesApart : nodes, 1, 15);
  expect(tally.total('faults')).toBeGreaterThan(1);
  expect(
    tally.of('attempts by outcome', 'lost') + tally.of('attempts by outcome', 'drained'),
  ).toBeGreaterThan(0);
});
