import { scriptBeside } from '../script.js';

export const propagateGraph = scriptBeside<object, { told: number; more: boolean }>(import.meta.url);
