/** Who wants the job gone. Each can call off only its own request. */
export type HandOffCause = 'mode' | 'control plane' | 'unavailable' | 'gpu' | `node ${number}`;

/** Times are on `performance.now()`. */
export interface HandOffRequest {
  /** The attempt's `reason`. */
  reason: string;
  /** For the job's log, where the reason would not do. */
  announcement?: string;
  /** When the script must be gone. */
  scriptBy: number;
  /** When uploads will be given up. Absent if they get the time that they need. */
  uploadsBy?: number;
}

/** The requests that an attempt end, so that its job goes on elsewhere. */
export class HandOff {
  isFinal = false;
  private readonly requests = new Map<HandOffCause, HandOffRequest>();
  private readonly listeners = new Set<() => void>();
  private calledOff = new AbortController();

  get isAsked(): boolean {
    return this.requests.size > 0;
  }

  /** Its worker is draining or paused. */
  get isForMode(): boolean {
    return this.requests.has('mode');
  }

  /** The earliest request that still stands. */
  get request(): HandOffRequest | undefined {
    return this.requests.values().next().value;
  }

  get msLeftForScript(): number {
    return this.msUntil('scriptBy');
  }

  get msLeftForUploads(): number {
    return this.msUntil('uploadsBy');
  }

  /** Aborts when the last of the present requests has been called off. */
  get whenCalledOff(): AbortSignal {
    return this.calledOff.signal;
  }

  /** Calls `listener` whenever a hand-off begins, and at once if one is under way. */
  onAsked(listener: () => void): void {
    this.listeners.add(listener);
    if (this.isAsked) listener();
  }

  /** Makes the request of this cause, or with `undefined` calls it off. A repeat can only bring its deadline nearer. */
  set(cause: HandOffCause, request: HandOffRequest | undefined): void {
    const wasAsked = this.isAsked;
    if (request) {
      const earlier = this.requests.get(cause);
      if (!earlier || request.scriptBy <= earlier.scriptBy) this.requests.set(cause, request);
      if (!wasAsked) for (const listener of this.listeners) listener();
    } else if (!this.isFinal && this.requests.delete(cause) && !this.isAsked) {
      const over = this.calledOff;
      this.calledOff = new AbortController();
      over.abort();
    }
  }

  /** The script or its set-up is being stopped, so nothing can be called off from here on. */
  makeFinal(): void {
    this.isFinal = true;
  }

  private msUntil(deadline: 'scriptBy' | 'uploadsBy'): number {
    const times = [...this.requests.values()].map((each) => each[deadline] ?? Number.POSITIVE_INFINITY);
    return Math.min(...times) - performance.now();
  }
}
