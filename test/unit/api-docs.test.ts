import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ROUTES } from '../../functions/http/routes.js';
import { Attempt, Checkpoint, Job } from '../../shared/contracts/job.js';
import { ERROR_CODES } from '../../shared/contracts/states.js';

const page = readFileSync('docs/api.md', 'utf8');

/** The cells of each table row under a heading. */
function rowsUnder(heading: string): string[][] {
  const section = page.split(/^#+ /m).find((each) => each.startsWith(`${heading}\n`)) ?? '';
  return [...section.matchAll(/^\| (`.*) \|$/gm)].map(([, row = '']) =>
    row.split(/(?<= )\| /).map((cell) => cell.trim()),
  );
}

const namesIn = (cell = '') => [...cell.matchAll(/`([^`]+)`/g)].map(([, name]) => name);
const firstColumn = (heading: string) => rowsUnder(heading).flatMap(([cell]) => namesIn(cell));

test('the table of routes is the routes that are served, with their roles and query parameters', () => {
  const served = ROUTES.map(({ method, path, roles, query }) => {
    const parameters = Object.keys((query as { shape?: object } | undefined)?.shape ?? {});
    return [`${method.toUpperCase()} ${path}`, parameters, [roles].flat().join(', ') || 'admin'];
  });
  const listed = rowsUnder('Routes').map(([route, query, roles]) => [
    namesIn(route)[0],
    namesIn(query),
    roles,
  ]);
  expect(listed.sort()).toEqual(served.sort());
});

test.each([
  ['A job', Object.keys(Job.shape)],
  ['An attempt', Object.keys(Attempt.shape)],
  ['A checkpoint', Object.keys(Checkpoint.shape)],
  ['Why a job failed', [...ERROR_CODES]],
])('"%s" is complete', (heading, names) => {
  expect(firstColumn(heading).sort()).toEqual(names.sort());
});

test('the table of errors is the codes that handlers give', () => {
  const sources = readdirSync('functions', { recursive: true, encoding: 'utf8' }).filter((name) =>
    name.endsWith('.ts'),
  );
  const given = sources.flatMap((name) =>
    [
      ...readFileSync(`functions/${name}`, 'utf8').matchAll(/(?:ApiError\(\s*\w+,|conflict\()\s*'(\w+)'/g),
    ].map(([, code]) => code),
  );
  expect(new Set(firstColumn('Errors'))).toEqual(new Set(given));
});
