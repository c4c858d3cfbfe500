// npm runs this on `npm install`, on `npm pack`, and in its temporary clone when it installs from a git URL.
import { lstatSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { basename, join } from 'node:path';

/**
 * In `npm install -g git+...`, npm 11 prepares its clone with a second install that is global too. That one
 * links the package's final place to the clone, which is then deleted. The place has to be a folder again.
 */
function undoLinkToClone() {
  const {
    npm_config_global_prefix: prefix,
    npm_package_name: name,
    _PACOTE_NO_PREPARE_: isSecond,
  } = process.env;
  if (!prefix || !name || isSecond || !basename(process.cwd()).startsWith('git-clone')) return;
  const place = join(prefix, 'lib/node_modules', name);
  if (!lstatSync(place, { throwIfNoEntry: false })?.isSymbolicLink() || realpathSync(place) !== process.cwd())
    return;
  unlinkSync(place);
  mkdirSync(place);
}

undoLinkToClone();
await import('./build.mjs');
