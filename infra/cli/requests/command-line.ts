const WORD = /(?:[^\s'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+/gs;
const QUOTED_OR_ESCAPED = /\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*)"/gs;
// ${NAME} is not here: Baton fills that in itself.
const NEEDS_A_SHELL = /[|&;<>`*?\n]|\$(?!\{\w+})|^\w+=|(^|\s)[~#]/;

/**
 * The words of a command that was typed as one line. A shell runs it only if it needs one,
 * because a shell would get the stop signal and `resume_args` in the script's place.
 */
export function splitCommand(
  typed: string,
  mayUseShell: boolean,
  fault: (problem: string) => Error,
): string[] {
  const line = typed.replaceAll('\\\n', ' ').trim();
  const bare = line.replace(QUOTED_OR_ESCAPED, (_, __, ___, doubleQuoted = '') =>
    /`|\$(?!\{\w+})/.test(doubleQuoted) ? '$' : 'x',
  );
  if (mayUseShell && NEEDS_A_SHELL.test(bare)) return ['bash', '-ec', typed];
  if (/['"\\]/.test(bare)) throw fault('has a quote that is never closed');
  return (line.match(WORD) ?? []).map((word) =>
    word.replace(
      QUOTED_OR_ESCAPED,
      (_, escaped, single, double) => escaped ?? single ?? double.replace(/\\(["\\$`])/g, '$1'),
    ),
  );
}
