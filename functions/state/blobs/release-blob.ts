import { type Reply, scriptBeside } from '../script.js';

export const releaseBlob = scriptBeside<{ sha256: string; claim: string }, Reply<'done'>>(import.meta.url);
