import picomatch from 'picomatch';

export type PathTest = (path: string) => boolean;

/** As in .gitignore, a glob with no slash before its end matches at any depth, and any other from the top. */
export function excludedBy(globs: string[]): PathTest {
  const patterns = globs
    .map((glob) => glob.replace(/\/+$/, ''))
    .map((glob) => (glob.includes('/') ? glob.replace(/^\.?\/+/, '') : glob && `**/${glob}`))
    .filter((glob) => glob !== '');
  if (patterns.length === 0) return () => false;
  const matches = picomatch(patterns, { dot: true, nonegate: true });
  return (path) => matches(path);
}
