const MASK = '***';
// Shorter lines of a secret, such as a lone brace, say nothing and are everywhere.
const TELLING_LINE_LENGTH = 8;

function formsOf(value: string): string[] {
  // A value read from a file often ends in a newline that the script strips.
  const secret = value.trim();
  const lines = secret.split(/\s*[\r\n]\s*/).filter((line) => line.length >= TELLING_LINE_LENGTH);
  return [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(secret.toWellFormed()), ...lines];
}

/** Replaces secrets in text, also where one is split over several writes. */
export class SecretMask {
  private readonly forms: string[];
  private held = '';
  /** How much of what is held lies under a mask that has been shown. */
  private covered = 0;

  constructor(secrets: string[]) {
    this.forms = [...new Set(secrets.flatMap(formsOf))].filter(Boolean);
  }

  whole(text: string): string {
    return this.replaceBetween(text, 0, text.length).shown;
  }

  /** What can be shown so far. An end that may be the start of a secret is held back. */
  next(piece: string): string {
    const text = this.held + piece;
    return this.release(text, this.startOfPossibleSecret(text));
  }

  end(): string {
    return this.release(this.held, this.held.length);
  }

  private release(text: string, limit: number): string {
    const { shown, end } = this.replaceBetween(text, this.covered, limit);
    this.held = text.slice(limit);
    this.covered = end - limit;
    return shown;
  }

  private startOfPossibleSecret(text: string): number {
    let start = text.length;
    for (const form of this.forms) {
      let at = text.indexOf(form.charAt(0), text.length - form.length + 1);
      while (at >= 0 && at < start && !form.startsWith(text.slice(at)))
        at = text.indexOf(form.charAt(0), at + 1);
      if (at >= 0) start = Math.min(start, at);
    }
    return start;
  }

  /** Masks every secret that starts before `limit`. Secrets that overlap become one mask. */
  private replaceBetween(text: string, from: number, limit: number): { shown: string; end: number } {
    const found: [start: number, end: number][] = [];
    for (const form of this.forms) {
      for (let at = text.indexOf(form); at >= 0 && at < limit; at = text.indexOf(form, at + 1)) {
        found.push([at, at + form.length]);
      }
    }
    let [shown, position] = ['', from];
    for (const [start, end] of found.sort((a, b) => a[0] - b[0])) {
      if (start >= position) shown += text.slice(position, start) + MASK;
      position = Math.max(position, end);
    }
    return { shown: shown + text.slice(position, limit), end: Math.max(position, limit) };
  }
}
