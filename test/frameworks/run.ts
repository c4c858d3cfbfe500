// Runs the framework tests without a network: torchrun listens on every interface.
import { spawnSync } from 'node:child_process';
import './install.js';
import { inPrivateNetwork } from './private-network.js';

const vitest = ['vitest', 'run', '--config', 'test/frameworks/vitest.config.ts', ...process.argv.slice(2)];
const [program = '', ...args] = inPrivateNetwork(vitest);
process.exitCode = spawnSync(program, args, { stdio: 'inherit' }).status ?? 1;
