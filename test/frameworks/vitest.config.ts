import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';

export default defineConfig((environment) => ({
  test: {
    ...base(environment).test,
    include: ['test/frameworks/*.test.ts'],
    // Each training keeps a core busy.
    fileParallelism: false,
    testTimeout: 3_600_000,
    hookTimeout: 3_600_000,
  },
}));
