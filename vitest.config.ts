import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/{unit,integration,chaos}/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    setupFiles: 'test/support/output-on-failure.ts',
    testTimeout: 120_000,
    hookTimeout: 120_000,
    // A process per file: servers and temporary folders end with the process that made them.
    pool: 'forks',
    env: { AWS_EC2_METADATA_DISABLED: 'true', AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true' },
  },
});
