import type { IncomingHttpHeaders } from 'node:http';
import type { Extent } from '../../../shared/checkpoint/pack-directory.js';

/** The part that a request asks for. As HTTP allows, a Range that is malformed or names several parts gets the whole. */
export function wantedRange(
  headers: IncomingHttpHeaders,
  size: number,
  etag: string,
): Extent | 'whole' | 'unsatisfiable' {
  const [, first = '', last = ''] = /^bytes=(\d*)-(\d*)$/i.exec(headers.range ?? '') ?? [];
  const isBackwards = first !== '' && last !== '' && Number(last) < Number(first);
  if (first + last === '' || isBackwards || (headers['if-range'] ?? etag) !== etag) return 'whole';
  const start = first === '' ? Math.max(0, size - Number(last)) : Number(first);
  const end = first === '' || last === '' ? size : Math.min(size, Number(last) + 1);
  return start < end ? { start, end } : 'unsatisfiable';
}
