/** What a framework logged, as the worker writes it into the log. Null stands for NaN or an infinite value. */
export interface LoggedValues {
  axis: 'step' | 'epoch';
  at: number;
  values: [name: string, value: number | null][];
}

export const LONGEST_METRIC_NAME = 64;

const LINE = /^\[baton\] Logged at (step|epoch) (\d{1,15}): (\{.*\})$/s;

/** Without the `[baton] ` that all of Baton's lines get. */
export function describeLoggedValues({ axis, at, values }: LoggedValues): string {
  return `Logged at ${axis} ${at}: ${JSON.stringify(Object.fromEntries(values))}`;
}

export function parseLoggedValues(line: string): LoggedValues | undefined {
  const [, axis, at, json] = LINE.exec(line) ?? [];
  if (!json) return undefined;
  try {
    const values = Object.entries(JSON.parse(json)).flatMap(([name, value]): LoggedValues['values'] =>
      name.length <= LONGEST_METRIC_NAME && (value === null || Number.isFinite(value))
        ? [[name, value as number | null]]
        : [],
    );
    return { axis: axis === 'step' ? 'step' : 'epoch', at: Number(at), values };
  } catch {
    // A secret's digits were masked, or the line was cut.
    return undefined;
  }
}
