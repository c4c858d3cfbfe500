import { createRequire } from 'node:module';

/** Found by the package's own name, which works from the source and from the build alike. */
export const VERSION: string = createRequire(import.meta.url)('baton-grid/package.json').version;
