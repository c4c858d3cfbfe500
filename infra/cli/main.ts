#!/usr/bin/env node
import { createRequire } from 'node:module';

// The build bundles program.js twice. The smaller bundle starts faster, but holds no server code.
const NEEDS_SERVER_CODE = ['up', 'serve', 'worker', 'doctor', 'help'];

const args = process.argv.slice(2);
const { runProgram }: typeof import('./program.js') =
  NEEDS_SERVER_CODE.includes(args[0] ?? '') || args.includes('--local')
    ? await import(new URL('server-bundle/program.js', import.meta.url).href)
    : createRequire(import.meta.url)('./program-bundle.cjs');
await runProgram(args);
