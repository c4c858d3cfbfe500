import { afterEach, expect, it, vi } from 'vitest';
import { canTest, failureOf } from '../support/abilities.js';

function on(env: { CI?: string; WAIVED_TESTS?: string }) {
  for (const name of ['CI', 'WAIVED_TESTS'] as const) vi.stubEnv(name, env[name]);
  return vi.spyOn(process.stderr, 'write').mockReturnValue(true);
}

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

it('announces a skip once, with its reason', () => {
  const stderr = on({});
  const obstacle = failureOf(['sh', '-c', 'echo not permitted >&2; exit 1']);
  expect([canTest('sandbox', obstacle), canTest('sandbox', obstacle)]).toEqual([false, false]);
  expect(stderr.mock.calls).toEqual([[expect.stringMatching(/SKIPPING "sandbox".*not permitted/)]]);
});

it('under CI, skips only what is waived by name and cannot run', () => {
  on({ CI: 'true', WAIVED_TESTS: 'uv, browser' });
  expect(() => canTest('full-disk', 'no tmpfs')).toThrow(/no tmpfs\n.*"full-disk" to WAIVED_TESTS/);
  expect(canTest('browser', failureOf(['/no/such/program']))).toBe(false);
  expect(canTest('uv', failureOf(['true']))).toBe(true);
});

it('refuses a waiver that names nothing', () => {
  on({ WAIVED_TESTS: 'sandbx' });
  expect(() => canTest('sandbox', null)).toThrow('"sandbx", which is none of');
});
