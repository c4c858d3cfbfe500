import { expect, test } from 'vitest';
import { counting } from './counting.js';
import { graph } from './graph.js';
import { PATIENCE_SECONDS, runScenario } from './scenario.js';

const timeout = (PATIENCE_SECONDS + 120) * 1000;

test('counts are exact while workers, handlers and Redis are killed, frozen and drained', {
  timeout,
}, async () => {
  const { faults, attempts } = await runScenario(counting, 1, 30);
  expect(faults).toBeGreaterThan(4);
  expect((attempts.lost ?? 0) + (attempts.drained ?? 0)).toBeGreaterThan(0);
});

test("a graph's answers are exact while the control plane is killed and Redis is wiped", {
  timeout,
}, async () => {
  const { faults, jobs } = await runScenario(graph, 1, 20);
  expect(faults).toBeGreaterThan(2);
  expect(jobs).toBeGreaterThan(10);
});
