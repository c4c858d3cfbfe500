export const LINE_BREAK = 0x0a;

/** A place in a log: after so many whole lines, and so many bytes of the next as it is stored. */
export interface LogPlace {
  after: number;
  offset: number;
}

function lengthOfCharacter(firstByte: number): number {
  return firstByte < 0x80 ? 1 : Math.clz32(~(firstByte << 24));
}

/** The whole lines among these bytes. If they are all of one longer line, the whole characters. */
export function wholePart(bytes: Buffer): Buffer {
  const lineEnd = bytes.lastIndexOf(LINE_BREAK);
  if (lineEnd >= 0) return bytes.subarray(0, lineEnd + 1);
  const missesBytes = (back: number): boolean => lengthOfCharacter(bytes.at(-back) ?? 0) > back;
  return bytes.subarray(0, bytes.length - ([1, 2, 3].find(missesBytes) ?? 0));
}
