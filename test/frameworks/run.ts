// Installs what the framework tests need, and then runs them without a network: torchrun listens on every interface.
import { spawnSync } from 'node:child_process';
import { REDIS } from '../../infra/local/tools/tool.js';
import { canMakeNetworks } from '../support/networks.js';
import { MINIO, toolPath } from '../support/tools.js';
import { frameworksPython } from './python.js';

await Promise.all([REDIS, MINIO].map(toolPath));
frameworksPython();
const vitest = ['vitest', 'run', '--config', 'test/frameworks/vitest.config.ts', ...process.argv.slice(2)];
const isolating = ['unshare', '--map-root-user', '--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh'];
const isPrivate = canMakeNetworks();
const [program = '', ...args] = isPrivate ? [...isolating, ...vitest] : vitest;
const env = { ...process.env, PRIVATE_NETWORK: isPrivate ? '1' : '' };
process.exitCode = spawnSync(program, args, { stdio: 'inherit', env }).status ?? 1;
