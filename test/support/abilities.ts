import { spawnSync } from 'node:child_process';

/** What a test may need of its machine, by the names that WAIVED_TESTS takes, and what goes untested without it. */
const UNTESTED_WITHOUT = {
  browser: 'the dashboard',
  conda: 'building an environment.yml',
  'c-compiler': 'starting CUDA, with a stand-in for its library',
  'full-disk': 'a full disk',
  linux: 'what only Linux has, such as /proc',
  minio: 'the S3 store',
  moto: 'the EC2 pool',
  namespaces: 'machines on networks of their own',
  nginx: 'joining through a reverse proxy',
  'not-root': 'a worker that is not root',
  'out-of-memory': 'running out of memory',
  'private-network': 'programs that listen on every interface, such as torchrun',
  'py-spy': 'reading stacks with py-spy',
  sandbox: 'the sandbox',
  slurm: 'the Slurm pool',
  uv: 'installing requirements with uv',
};

export type Ability = keyof typeof UNTESTED_WITHOUT;

const announced = new Set<Ability>();

function waivedAbilities(): string[] {
  const names = process.env.WAIVED_TESTS?.match(/[^\s,]+/g) ?? [];
  const known = Object.keys(UNTESTED_WITHOUT);
  const unknown = names.find((name) => !known.includes(name));
  if (unknown) throw new Error(`WAIVED_TESTS names "${unknown}", which is none of: ${known.join(', ')}.`);
  return names;
}

/**
 * Every test that a machine may be unable to run asks this, as in `test.runIf(canTest('sandbox', obstacle))`.
 * `obstacle` says why this machine cannot, or is null. Then the skip is announced, and under CI it throws instead,
 * unless WAIVED_TESTS names the ability.
 */
export function canTest(ability: Ability, obstacle: string | null): boolean {
  const isWaived = waivedAbilities().includes(ability);
  if (obstacle === null) return true;
  const notice = `This machine cannot test ${UNTESTED_WITHOUT[ability]}: ${obstacle}`;
  if (process.env.CI && !isWaived)
    throw new Error(`${notice}\nTo skip these tests under CI, add "${ability}" to WAIVED_TESTS.`);
  if (!announced.has(ability)) process.stderr.write(`\nSKIPPING "${ability}". ${notice}\n`);
  announced.add(ability);
  return false;
}

/** Tries a command, and gives the obstacle for `canTest` if it fails. */
export function failureOf([program = '', ...args]: string[]): string | null {
  const { status, stderr, error } = spawnSync(program, args, { encoding: 'utf8' });
  return status === 0 ? null : `${program} failed: ${error?.message ?? stderr.trim()}`;
}

export function onLinux(): boolean {
  return canTest('linux', process.platform === 'linux' ? null : `it runs ${process.platform}.`);
}
