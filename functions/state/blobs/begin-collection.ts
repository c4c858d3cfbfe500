import { scriptBeside } from '../script.js';

export interface CollectionStart {
  generation: string;
  touches: number;
}

export const beginCollection = scriptBeside<object, CollectionStart>(import.meta.url);
