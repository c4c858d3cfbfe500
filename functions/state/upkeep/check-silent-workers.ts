import { scriptBeside } from '../script.js';

export const checkSilentWorkers = scriptBeside<object, { checked: number }>(import.meta.url);
