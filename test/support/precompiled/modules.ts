import { createRequire } from 'node:module';

/** A module of its own, so that `vi.resetModules` has everything in the bundle loaded anew. */
export const modules = createRequire(import.meta.url)('./load.cjs').loadBundle('sources');
