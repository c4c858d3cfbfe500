import { scriptBeside } from '../script.js';

export const takeOverdueBatch = scriptBeside<
  object,
  { batch?: { request_id: string; jobs: number; stage: 'sealed' | 'abandoned'; secrets?: string } }
>(import.meta.url);
