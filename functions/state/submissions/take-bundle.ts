import { scriptBeside } from '../script.js';

export const takeBundle = scriptBeside<object, { key?: string }>(import.meta.url);
