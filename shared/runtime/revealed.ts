// Invisible characters could hide code from a reviewer: some reverse the direction of text, some act on a
// terminal, and a lone carriage return ends a comment for Python.
const INVISIBLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

function writtenOut(character: string): string {
  return `\\u{${character.codePointAt(0)?.toString(16)}}`;
}

/** Text with its invisible characters written out, apart from tabs and line ends. */
export function revealed(text: string): string {
  return text
    .replaceAll('\r\n', '\n')
    .replace(INVISIBLE, (found) => (found === '\n' || found === '\t' ? found : writtenOut(found)));
}

/** The same for a name, which must not pass for several. */
export function revealedName(name: string): string {
  return name.replace(INVISIBLE, writtenOut);
}
