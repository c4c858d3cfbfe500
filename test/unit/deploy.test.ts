import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { DEFINITIONS } from '../../shared/config/definitions.js';

const folder = fileURLToPath(new URL('../../infra/deploy', import.meta.url));
const read = (path: string) => readFileSync(join(folder, path), 'utf8');

it('the deployment files name only settings that exist', () => {
  const files = readdirSync(folder).flatMap((kind) =>
    readdirSync(join(folder, kind)).map((name) => join(kind, name)),
  );
  const named = new Set(files.flatMap((path) => read(path).match(/\bBATON_[A-Z_]+/g) ?? []));
  expect(named).toContain('BATON_JOIN_URL');
  const settings = Object.values(DEFINITIONS).map(({ variable }) => variable);
  // No setting: Baton gives it to a pool's commands.
  expect([...named].filter((name) => !settings.includes(name))).toEqual(['BATON_POOL']);
});

it.each([
  ['systemd/baton-worker.service', /^TimeoutStopSec=(\d+)$/m],
  ['docker/compose.yaml', /stop_grace_period: (\d+)s/],
  ['kubernetes/gpu-workers.yaml', /terminationGracePeriodSeconds: (\d+)/],
])('%s lets a worker drain before it is killed', (path, grace) => {
  const drain = /BATON_DRAIN_SECONDS(?:=|: "|, value: ")(\d+)/;
  expect(Number(grace.exec(read(path))?.[1])).toBeGreaterThan(Number(drain.exec(read(path))?.[1]));
});

it('compose gives the admin token to the control plane alone, and publishes only its port', () => {
  const { services } = parse(read('docker/compose.yaml'), { merge: true });
  const namesWith = (text: string) =>
    Object.keys(services).filter((name) => JSON.stringify(services[name]).includes(text));
  expect([namesWith('BATON_ADMIN_TOKEN'), namesWith('"ports"')]).toEqual([
    ['control-plane'],
    ['control-plane'],
  ]);
});

it('a worker pod drains within a spot notice of 15 s, and fits a node of 4 CPUs and 16 GiB', () => {
  const { terminationGracePeriodSeconds, containers } = parse(read('kubernetes/gpu-workers.yaml')).spec
    .template.spec;
  const [{ resources, env }] = containers;
  const gib = (size: string) => Number(/^(\d+)Gi/.exec(size)?.[1]);
  const cache = env.find(({ name }) => name === 'BATON_CACHE_SIZE').value;
  expect(terminationGracePeriodSeconds).toBeLessThanOrEqual(15);
  // The kubelet and the system's pods take up to a quarter.
  expect(Number(resources.requests.cpu)).toBeLessThanOrEqual(3);
  expect(gib(resources.requests.memory)).toBeLessThanOrEqual(12);
  expect(gib(cache)).toBeLessThan(gib(resources.requests['ephemeral-storage']));
});
