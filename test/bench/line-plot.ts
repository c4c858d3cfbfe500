interface Plot {
  title: string;
  across: string;
  most: number;
  /** Points as [x, percent]. The first three series are drawn solid, and the next three dashed. */
  series: Record<string, [number, number][]>;
}

const COLOURS = ['#c2410c', '#1d4ed8', '#15803d'];

/** Percentages against a rate, as an SVG document. */
export function linePlot({ title, across, most, series }: Plot): string {
  const x = (value: number) => Math.round(60 + (value / most) * 440);
  const y = (percent: number) => Math.round(290 - percent * 2.4);
  const text = (left: number, top: number, words: unknown, anchor = 'start') =>
    `<text x="${left}" y="${top}" text-anchor="${anchor}">${words}</text>`;
  const parts = [
    `<title>${title}</title><rect width="680" height="340" fill="#fff"/>`,
    text(60, 28, title),
    text(280, 330, across, 'middle'),
    ...[0, 25, 50, 75, 100].map(
      (percent) =>
        `<path d="M60 ${y(percent)}H500" stroke="#ddd"/>${text(52, y(percent) + 4, `${percent}%`, 'end')}`,
    ),
    ...Array.from({ length: most + 1 }, (_, value) => text(x(value), 310, value, 'middle')),
    ...Object.entries(series).map(([name, points], n) => {
      const stroke = `stroke="${COLOURS[n % 3]}" stroke-width="2" stroke-dasharray="${n < 3 ? 'none' : '5 4'}" fill="none"`;
      const dots = points
        .slice(1)
        .map(
          ([rate, percent]) => `<circle cx="${x(rate)}" cy="${y(percent)}" r="3" fill="${COLOURS[n % 3]}"/>`,
        );
      const line = points.map(([rate, percent]) => `${x(rate)},${y(percent)}`).join(' ');
      return `<polyline points="${line}" ${stroke}/>${dots.join('')}<path d="M516 ${56 + n * 22}h24" ${stroke}/>${text(548, 60 + n * 22, name)}`;
    }),
  ];
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 340" width="680" font-family="sans-serif" font-size="13" fill="#222">\n${parts.join('\n')}\n</svg>\n`;
}
