function encodingOf(bytes: Uint8Array): string {
  const [first, second] = bytes;
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) return 'utf-16le';
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return 'utf-16be';
  return 'utf-8';
}

/** Counted from 1, without making a list of the lines, of which there may be millions. */
export function placeIn(text: string, at: number): { line: number; column: number } {
  let [line, lineStart] = [1, 0];
  for (let index = 0; index < at; index++) {
    if (text[index] !== '\n') continue;
    line++;
    lineStart = index + 1;
  }
  return { line, column: at - lineStart + 1 };
}

/** The text of a file as editors and shells save it: UTF-8 or UTF-16, with or without a BOM. Throws otherwise. */
export function decodeTypedText(bytes: Uint8Array): string {
  try {
    return new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes);
  } catch {
    const text = new TextDecoder().decode(bytes);
    const fault = text.indexOf('\uFFFD');
    throw new Error(
      `line ${placeIn(text, fault < 0 ? text.length : fault).line} is not UTF-8 or UTF-16 text; save it as UTF-8`,
    );
  }
}

/** Without a BOM, and with Unix line ends. */
export function cleanTypedText(text: string): string {
  return text.replace(/^\uFEFF/, '').replace(/\r\n?/g, '\n');
}
