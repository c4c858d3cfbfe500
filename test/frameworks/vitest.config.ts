import { defineConfig } from 'vitest/config';
import { globalSetup, optionsFor } from '../../vitest.config.js';

export default defineConfig(({ mode }) => ({
  test: {
    ...optionsFor(mode),
    globalSetup,
    include: ['test/frameworks/*.test.ts'],
    // Each training keeps a core busy.
    fileParallelism: false,
    testTimeout: 3_600_000,
    hookTimeout: 3_600_000,
  },
}));
