import { Agent, request } from 'undici';
import type { z } from 'zod';
import { MIB } from '../../../shared/runtime/units.js';

/** The service runs on the machine's own host. */
const USUAL_PATIENCE_MS = 5000;
/** A Date header is cut to whole seconds, so a smaller difference says nothing about the clocks. */
const CLOCKS_DIFFER_MS = 2000;

interface Question {
  method?: 'GET' | 'PUT';
  headers: Record<string, string>;
  patienceMs?: number | undefined;
}

export class Answer {
  constructor(
    private readonly path: string,
    readonly status: number,
    readonly headers: Record<string, string | string[] | undefined>,
    private readonly body: string,
  ) {}

  /** Throws unless it is a success, and its text has that shape. */
  text<T>(shape: z.ZodType<T>): T {
    return this.read(() => shape.parse(this.body.trim()));
  }

  json<T>(shape: z.ZodType<T>): T {
    return this.read(() => shape.parse(JSON.parse(this.body)));
  }

  /** By the service's own clock, if this machine's is off. */
  msUntil(time: number): number {
    const theirNow = Date.parse(String(this.headers.date)) + 1000;
    return time - (Math.abs(theirNow - Date.now()) > CLOCKS_DIFFER_MS ? theirNow : Date.now());
  }

  private read<T>(parse: () => T): T {
    if (this.status !== 200) throw new Error(`${this.path} answered ${this.status}`);
    try {
      return parse();
    } catch {
      throw new Error(
        `${this.path} answered ${JSON.stringify(this.body.slice(0, 100))}, which makes no sense`,
      );
    }
  }
}

/** Requests to a metadata service. They never go through a proxy, which would answer for its own machine, and follow no redirect. */
export class MetadataService {
  private readonly dispatcher = new Agent({ maxResponseSize: MIB, connectTimeout: USUAL_PATIENCE_MS });

  constructor(
    private readonly url: string,
    private readonly signal: AbortSignal,
  ) {}

  async ask(path: string, { patienceMs = USUAL_PATIENCE_MS, ...question }: Question): Promise<Answer> {
    const { dispatcher, signal } = this;
    const { statusCode, headers, body } = await request(this.url.replace(/\/+$/, '') + path, {
      ...{ ...question, dispatcher, signal },
      ...{ headersTimeout: patienceMs, bodyTimeout: patienceMs },
    });
    return new Answer(path.replace(/\?.*/, ''), statusCode, headers, await body.text());
  }

  close(): Promise<void> {
    return this.dispatcher.destroy();
  }
}
