import { afterAll, beforeAll, expect, test } from 'vitest';
import { z } from 'zod';
import { ROUTES } from '../../functions/http/routes.js';
import { type Cluster, startCluster } from '../support/cluster.js';
import { countingJob } from '../support/scripts.js';

let cluster: Cluster;
// biome-ignore lint/suspicious/noExplicitAny: the document is what is being tested
let document: any;

beforeAll(async () => {
  cluster = await startCluster();
  document = await cluster.json('GET', '/openapi.json');
});
afterAll(() => cluster?.stop());

/** A checker made from the published JSON Schema alone. */
function checkerOf(schema: object) {
  const whole = JSON.stringify({ ...schema, $defs: document.components.schemas });
  return z.fromJSONSchema(JSON.parse(whole.replaceAll('#/components/schemas/', '#/$defs/')));
}

test('it has every route once, with its path parameters, and no reference dangles', () => {
  const operations = ROUTES.map(({ method, path }) => document.paths[path][method]);
  expect(new Set(operations.map(({ operationId }) => operationId)).size).toBe(ROUTES.length);
  for (const [index, { path }] of ROUTES.entries()) {
    const inPath = operations[index].parameters.filter((parameter) => parameter.in === 'path');
    expect(inPath.map(({ name }) => `{${name}}`)).toEqual(path.match(/\{\w+\}/g) ?? []);
  }
  const references = [...JSON.stringify(document).matchAll(/"#\/components\/(\w+)\/(\w+)"/g)];
  expect(references.length).toBeGreaterThan(ROUTES.length);
  expect(references.filter(([, kind, name]) => !document.components[kind][name])).toEqual([]);
});

test('query parameters have their real types, bounds and defaults', () => {
  expect(document.paths['/jobs'].get.parameters.find(({ name }) => name === 'limit')).toMatchObject({
    in: 'query',
    required: false,
    schema: { type: 'integer', minimum: 1, maximum: 1000, default: 100 },
  });
  expect(document.paths['/jobs'].post.parameters).toMatchObject([{ name: 'Idempotency-Key', in: 'header' }]);
});

test('real answers fit the schemas that it publishes', async () => {
  const id = await cluster.submit({ ...countingJob({ steps: 1 }), group: 'sweep' });
  await cluster.untilJob(id, 'COMPLETED');
  const paths = [
    '/jobs',
    '/jobs/{id}',
    '/jobs/{id}/checkpoints',
    '/jobs/{id}/request',
    '/groups/{name}',
    '/workers',
    '/counts',
  ];
  for (const path of paths) {
    const checker = checkerOf(document.paths[path].get.responses[200].content['application/json'].schema);
    const answer = await cluster.json('GET', path.replace('{id}', id).replace('{name}', 'sweep'));
    expect(checker.safeParse(answer).error, path).toBeUndefined();
    expect(checker.safeParse({}).success, path).toBe(false);
  }
  const refusal = await (await cluster.fetch('/jobs/none')).json();
  expect(checkerOf(document.components.schemas.Error).safeParse(refusal).error).toBeUndefined();
});
