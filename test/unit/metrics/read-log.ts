import { NumberReader } from '../../../functions/metrics/number-reader.js';
import { SeriesCollector } from '../../../functions/metrics/series.js';
import type { Points } from '../../../shared/contracts/metrics.js';

const throughJson = <Value>(value: Value) => JSON.parse(JSON.stringify(value));

/** Takes each attempt's lines. Both parts are saved and restored after every line, or in a long log now and then. */
export function readLog(...attempts: string[][]) {
  let [reader, collector] = [new NumberReader(), new SeriesCollector()];
  const lines = attempts.flatMap((each, index) => [`[baton] Attempt ${index + 1} on worker w`, ...each]);
  const savesEvery = lines.length < 100 ? 1 : 4999;
  for (const [index, text] of lines.entries()) {
    const readings = reader.read({ source: text.startsWith('[baton] ') ? 'baton' : 'stdout', text });
    if (readings) collector.add(savesEvery === 1 ? throughJson(readings) : readings);
    if (index % savesEvery === 0)
      [reader, collector] = [
        new NumberReader(throughJson(reader)),
        new SeriesCollector(throughJson(collector)),
      ];
  }
  return { reader, collector, latest: reader.latest(), ...collector.view() };
}

export const pairs = (points: Points = []): string => points.map((point) => point.join(':')).join(' ');

/** By name, such as "step 1:0.9 2:0.8". */
export function curvesOf(...attempts: string[][]): Record<string, string> {
  const { metrics, details } = readLog(...attempts);
  return Object.fromEntries(
    Object.entries(metrics).map(([name, points]) => [name, `${details[name]?.axis} ${pairs(points)}`]),
  );
}

export function bar(description: string, count: number, total: number, postfix: string): string {
  const percent = String(Math.round((100 * count) / total)).padStart(3);
  return `${description}: ${percent}%|███▎  | ${count}/${total} [00:01<00:02, 30.10it/s, ${postfix}]`;
}
