import { dirname, resolve } from 'node:path';
import { UserError } from '../../../shared/runtime/errors.js';
import { readTypedFile } from './typed-file.js';

const INCLUDE = /^\s*(?:-r\s*|--requirement[\s=]+)(?!https?:)(\S+).*$/gm;

/** A requirements file with those that it includes, since only its text reaches the worker. */
export function readRequirements(path: string, includers: string[] = []): string {
  if (includers.includes(resolve(path))) throw new UserError(`${path} includes itself.`);
  return readTypedFile(path).replace(INCLUDE, (_, included) =>
    readRequirements(resolve(dirname(path), included), [...includers, resolve(path)]),
  );
}
