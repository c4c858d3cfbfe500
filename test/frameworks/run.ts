// Installs what the framework tests need, and then runs them without a network: torchrun listens on every interface.
import { spawnSync } from 'node:child_process';
import { REDIS } from '../../infra/local/tools/tool.js';
import { MINIO, toolPath } from '../support/tools.js';
import { inPrivateNetwork } from './private-network.js';
import { frameworksPython } from './python.js';

await Promise.all([REDIS, MINIO].map(toolPath));
frameworksPython();
const vitest = ['vitest', 'run', '--config', 'test/frameworks/vitest.config.ts', ...process.argv.slice(2)];
const [program = '', ...args] = inPrivateNetwork(vitest);
process.exitCode = spawnSync(program, args, { stdio: 'inherit' }).status ?? 1;
