import { type Reply, scriptBeside } from '../script.js';

export interface ClockStep {
  step_ms: number;
  within_ms: number;
  steps: number;
}

export const adjustToClock = scriptBeside<ClockStep, Reply<'done' | 'adjusted'>>(import.meta.url);
