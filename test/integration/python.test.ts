import { readdirSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { PYTHON_TESTS, type PythonRig, startPythonRig } from '../support/python-client.js';

// To run some: PYTEST_ADDOPTS='-k logs' npm test -- test/integration/python.test.ts -t client
const folders = readdirSync(PYTHON_TESTS).filter((name) => /^[a-z]+$/.test(name));
let rig: PythonRig;

beforeAll(async () => {
  rig = await startPythonRig();
}, 600_000);
afterAll(() => rig?.stop());

it.for(folders)('passes the Python tests of the %s', { timeout: 600_000 }, async (folder) => {
  const { code, output } = await rig.pytest(folder);
  if (process.env.PYTEST_ADDOPTS) console.log(output);
  expect(code, `pytest printed:\n${output}\n`).toBe(0);
});

it('gives the Python package the version of Baton', () => {
  const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');
  const { version } = JSON.parse(read('package.json'));
  expect(read('infra/python/pyproject.toml')).toContain(`\nversion = "${version}"\n`);
});
