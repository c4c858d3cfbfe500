const MASK = '***';
// Shorter lines of a secret, such as a lone brace, say nothing and are everywhere.
const TELLING_LINE_LENGTH = 8;

function formsOf(secret: string): string[] {
  const lines = secret.split(/[\r\n]+/).filter((line) => line.trim().length >= TELLING_LINE_LENGTH);
  return [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(secret.toWellFormed()), ...lines];
}

/** Replaces secrets in text, also where one is split over several writes. */
export class SecretMask {
  private readonly forms: string[];
  private held = '';

  constructor(secrets: string[]) {
    this.forms = [...new Set(secrets.filter(Boolean).flatMap(formsOf))].sort((a, b) => b.length - a.length);
  }

  whole(text: string): string {
    return this.replaceBefore(text, text.length).shown;
  }

  /** What can be shown so far. An end that may be the start of a secret is held back. */
  next(piece: string): string {
    const text = this.held + piece;
    const { shown, end } = this.replaceBefore(text, this.startOfPossibleSecret(text));
    this.held = text.slice(end);
    return shown;
  }

  end(): string {
    const rest = this.whole(this.held);
    this.held = '';
    return rest;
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
  private replaceBefore(text: string, limit: number): { shown: string; end: number } {
    const found: [start: number, end: number][] = [];
    for (const form of this.forms) {
      for (let at = text.indexOf(form); at >= 0 && at < limit; at = text.indexOf(form, at + form.length)) {
        found.push([at, at + form.length]);
      }
    }
    let [shown, position] = ['', 0];
    for (const [start, end] of found.sort((a, b) => a[0] - b[0])) {
      if (start >= position) shown += text.slice(position, start) + MASK;
      position = Math.max(position, end);
    }
    return { shown: shown + text.slice(position, limit), end: Math.max(position, limit) };
  }
}
