import { scriptBeside } from '../script.js';

export const mayHaveBundles = scriptBeside<object, { may_have: boolean }>(import.meta.url);
