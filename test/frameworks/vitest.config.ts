import { defineConfig } from 'vitest/config';
import { globalSetup, optionsFor } from '../../vitest.config.js';
import { precompiledSources } from '../support/precompiled/plugin.js';

export default defineConfig(({ mode }) => ({
  plugins: [precompiledSources()],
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
