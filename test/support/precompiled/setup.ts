import { precompile } from './build.js';

/** A second global set-up, for the suites that need no package registry. */
export default async function setup(): Promise<void> {
  // Reading a machine's own certificates doubles the time that Node takes to start.
  delete process.env.NODE_EXTRA_CA_CERTS;
  await precompile();
  process.env.TEST_PRECOMPILED = 'true';
}
