import { availableParallelism } from 'node:os';
import { defineConfig, type TestUserConfig } from 'vitest/config';
import { precompiledSources } from './test/support/precompiled/plugin.js';
import { SlowFilesFirst } from './test/support/slow-files-first.js';

const SUITES: Record<string, string[]> = {
  // These two need the package registries, so each runs on its own.
  install: ['test/install/*.test.ts'],
  releases: ['test/releases/*.test.ts'],
  // Jobs on several real workers.
  nodes: ['test/nodes/*.test.ts'],
  // The ready pools, against real Slurm and a mock of AWS.
  pools: ['test/pools/*.test.ts'],
  // The transfers of workers that join, and some of the default tests again with such workers.
  joined: [
    'test/transfers/*.test.ts',
    'test/chaos/**/*.test.ts',
    'test/integration/{failures/*,losing-redis,resume}.test.ts',
  ],
};

/** By suite, the files that come last, one at a time. They would starve others of the CPU, and be starved by them. */
const RUN_ALONE: Record<string, string[]> = {
  // The second keeps both ends of 128 channels alive in one process.
  test: ['test/integration/failures/saturated-cpu.test.ts', 'test/integration/protocol/channels.test.ts'],
  // Here the second starts an API for each worker, and still gives the store only a second to answer.
  joined: ['test/integration/failures/{saturated-cpu,store-outages}.test.ts'],
};

export const globalSetup = ['test/support/global-setup.ts', 'test/support/precompiled/setup.ts'];

export function optionsFor(mode: string): TestUserConfig {
  return {
    setupFiles: 'test/support/output-on-failure.ts',
    // Only a backstop, since waits have limits of their own. Beside other files, a test can take twenty times as long.
    testTimeout: mode === 'install' ? 600_000 : 300_000,
    hookTimeout: 120_000,
    // A process per file: servers and temporary folders end with the process that made them.
    pool: 'forks',
    env: {
      ...(mode === 'joined' && { TEST_WORKERS: 'joined' }),
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
    },
  };
}

export default defineConfig(({ mode }) => {
  const include = SUITES[mode] ?? ['test/{unit,integration,chaos}/**/*.test.ts'];
  const alone = RUN_ALONE[mode] ?? [];
  // These two run everything just as it is shipped.
  const isPlain = mode === 'install' || mode === 'releases';
  const groups = [
    { name: 'together', include, exclude: alone },
    { name: 'alone', include: alone, maxWorkers: 1, sequence: { groupOrder: 1 } },
  ];
  return {
    test: {
      globalSetup: isPlain ? globalSetup[0] : globalSetup,
      // Tests mostly wait for other processes, so more files than cores can run at once.
      maxWorkers: Math.min(8, 2 * availableParallelism()),
      sequence: { sequencer: SlowFilesFirst },
      projects: groups.map((group) => ({
        plugins: isPlain ? [] : [precompiledSources()],
        test: { ...optionsFor(mode), ...group },
      })),
    },
  };
});
