import type { z } from 'zod';
import type { Deps } from '../../deps.js';
import type { HttpInput } from '../../route.js';
import { parseJson, readBodyText } from './json-body.js';
import { validate } from './validate.js';

/** A body of a few fields, checked against its schema. */
export async function readSmallJson<Body>(
  input: HttpInput,
  { settings }: Deps,
  schema: z.ZodType<Body> & { shape: object },
): Promise<Body> {
  const text = await readBodyText(input, { bytes: 16_384, variable: 'the limit of this route' });
  const body = parseJson(text, 'The body', settings.maxJsonDepth);
  return validate(schema, body, 'The body', () => Object.keys(schema.shape));
}
