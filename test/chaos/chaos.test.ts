import { expect, test } from 'vitest';
import { counting } from './counting.js';
import { graph } from './graph.js';
import { PATIENCE_SECONDS, runScenario } from './scenario.js';

const timeout = (PATIENCE_SECONDS + 120) * 1000;

test('counts are exact while workers, handlers and Redis are killed, frozen and drained', {
  timeout,
}, async () => {
  const tally = await runScenario(counting, 1, 30);
  expect(tally.total('faults')).toBeGreaterThan(4);
  expect(
    tally.of('attempts by outcome', 'lost') + tally.of('attempts by outcome', 'drained'),
  ).toBeGreaterThan(0);
});

test("a graph's answers are exact while the control plane is killed and Redis is wiped", {
  timeout,
}, async () => {
  const tally = await runScenario(graph, 1, 20);
  expect(tally.total('faults')).toBeGreaterThan(2);
  expect(tally.total('jobs')).toBeGreaterThan(10);
});
