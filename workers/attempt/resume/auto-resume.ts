import { join } from 'node:path';
import { z } from 'zod';
import { descriptors, readAt } from '../../../shared/runtime/descriptors.js';
import { MIB } from '../../../shared/runtime/units.js';
import { look } from '../../checkpoint/files/listing.js';
import { openListed } from '../../checkpoint/files/read-listed.js';
import { replaceFile } from './save-file.js';

// The other end is frameworks/baton_auto_resume/worker.py.
const EVENTS_FILE = 'auto-resume.events';
const REQUEST_FILE = 'auto-resume.request';
const HAND_OFF = 'hand-off';
/** Room for a whole burst of logged values, since nothing is read after the script's last look. */
const MOST_BYTES_AT_ONCE = 8 * MIB;

const text = z.string().max(1000);
const Event = z.discriminatedUnion('event', [
  z.object({ event: z.literal('importing') }),
  z.object({ event: z.literal('imported') }),
  z.object({ event: z.literal('training'), call: text, seconds: z.number().nullable() }),
  z.object({ event: z.literal('saved'), call: text, seconds: z.number() }),
  z.object({ event: z.literal('parked'), call: text, step: z.number() }),
  z.object({ event: z.literal('ended'), call: text }),
  z.object({ event: z.literal('resumed'), by: text, where: text, finished: z.boolean() }),
  z.object({ event: z.literal('fresh'), passes_over: z.boolean() }),
  z.object({ event: z.literal('resized'), before: z.int(), now: z.int() }),
  z.object({ event: z.literal('apart'), joined: z.int(), nodes: z.int() }),
  z.object({ event: z.literal('failed'), doing: text, cause: text }),
  z.object({
    event: z.literal('logged'),
    axis: z.enum(['step', 'epoch']),
    at: z.int().min(0),
    values: z.array(z.tuple([text, z.number().nullable()])).max(100),
  }),
]);
export type AutoResumeEvent = z.infer<typeof Event>;
export type TrainingStart = Extract<AutoResumeEvent, { event: 'resumed' | 'fresh' }>;

function parseEvent(line: string): AutoResumeEvent[] {
  try {
    return [Event.parse(JSON.parse(line))];
  } catch {
    // The script can write to this file too.
    return [];
  }
}

/** Talks to the Python module that auto_resume loads into a job's interpreters, through files in `runDir`. */
export class AutoResume {
  /** The calls of `train` or `fit` under way, each with whether it is paused for a hand-off. */
  private readonly calls = new Map<string, boolean>();
  /** Undefined until a save has been measured. */
  costMs: number | undefined;
  private savedAt = Date.now();
  private isAsking = false;
  private requests = 0;
  private bytesRead = 0;

  constructor(private readonly runDir: string) {}

  get isTraining(): boolean {
    return this.calls.size > 0;
  }

  /** Every training has saved, and takes no further step. */
  get isParked(): boolean {
    return this.isTraining && [...this.calls.values()].every(Boolean);
  }

  /** Returns what the module has reported since the last call. */
  async update(): Promise<AutoResumeEvent[]> {
    const found = await look(this.runDir, EVENTS_FILE);
    if (found?.type !== 'file' || found.size <= this.bytesRead) return [];
    const fd = await openListed(this.runDir, found);
    const length = Math.min(MOST_BYTES_AT_ONCE, found.size - this.bytesRead);
    const bytes = await readAt(fd, this.bytesRead, length).finally(() => descriptors.close(fd));
    const whole = bytes.subarray(0, bytes.lastIndexOf('\n') + 1);
    this.bytesRead += whole.length;
    const events = String(whole).split('\n').flatMap(parseEvent);
    for (const event of events) this.note(event);
    return events;
  }

  /** The first save is asked for at once, to learn what one costs. */
  isDue(msBetween: (costMs: number) => number): boolean {
    if (!this.isTraining || this.isAsking) return false;
    return this.costMs === undefined || Date.now() - this.savedAt >= msBetween(this.costMs);
  }

  ask(): Promise<void> {
    this.isAsking = true;
    return replaceFile(join(this.runDir, REQUEST_FILE), String(++this.requests));
  }

  /** Asks every training, and any that begins later, to save and then to pause for good. */
  askToPark(): Promise<void> {
    return replaceFile(join(this.runDir, REQUEST_FILE), HAND_OFF);
  }

  private note(event: AutoResumeEvent): void {
    if (event.event === 'ended') this.calls.delete(event.call);
    if (event.event === 'parked') this.calls.set(event.call, true);
    if (event.event === 'training') this.calls.set(event.call, false);
    if (event.event !== 'training' && event.event !== 'saved') return;
    if (event.seconds !== null) this.costMs = event.seconds * 1000;
    this.savedAt = Date.now();
    this.isAsking = false;
  }
}
