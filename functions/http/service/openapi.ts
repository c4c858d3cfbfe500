import { STATUS_CODES } from 'node:http';
import { z } from 'zod';
import { Attempt, Checkpoint, ErrorBody, Group, Job } from '../../../shared/contracts/job.js';
import { JobRequest } from '../../../shared/contracts/job-request.js';
import { JobSpec } from '../../../shared/contracts/submission.js';
import { Worker } from '../../../shared/contracts/worker.js';
import { type Route, route } from '../../route.js';

type Json = Record<string, unknown>;
type Direction = 'input' | 'output';

// Rises only if a published route ever changes its meaning. Additions leave it alone.
const API_VERSION = '1';
const NAMED: Record<Direction, Record<string, z.core.$ZodType>> = {
  input: { JobRequest },
  output: { Job, Attempt, Checkpoint, JobSpec, Group, Worker, Error: ErrorBody },
};

/** As JSON Schema, with references in place of the named schemas, other than the one being defined. */
function jsonSchema(schema: z.core.$ZodType, io: Direction, defining?: string): Json {
  const { $schema: _dialect, ...converted } = z.toJSONSchema(schema, {
    io,
    override({ zodSchema, jsonSchema: json }) {
      const [name] = Object.entries(NAMED[io]).find(([, named]) => named === zodSchema) ?? [];
      // Later releases add fields to answers, and generated clients must not refuse them.
      if (io === 'output' && json.additionalProperties === false) delete json.additionalProperties;
      if (!name || name === defining) return;
      for (const key of Object.keys(json)) delete json[key];
      json.$ref = `#/components/schemas/${name}`;
    },
  });
  return converted;
}

function contentOf(body: z.ZodType | string[], io: Direction): Json {
  return Array.isArray(body)
    ? Object.fromEntries(body.map((type) => [type, {}]))
    : { 'application/json': { schema: jsonSchema(body, io) } };
}

function parametersOf({ path, query, parameters }: Route): Json[] {
  const inPath = [...path.matchAll(/\{(\w+)\}/g)].map(([, name = '']) => name);
  const described = { ...Object.fromEntries(inPath.map((name) => [name, z.string()])), ...parameters };
  const inQuery = query instanceof z.ZodObject ? (query.shape as Record<string, z.ZodType>) : {};
  const parameter = (name: string, place: string, schema: z.ZodType): Json => {
    const { description, ...rest } = jsonSchema(schema, 'input');
    const leftOut = schema.safeParse(undefined);
    const required = !leftOut.success;
    // An empty value counts as left out.
    const allowEmptyValue = (place === 'query' && !required) || undefined;
    return {
      name,
      in: place,
      required,
      allowEmptyValue,
      description,
      schema: { ...rest, default: leftOut.data },
    };
  };
  return [
    ...Object.entries(described).map(([name, schema]) =>
      parameter(name, inPath.includes(name) ? 'path' : 'header', schema),
    ),
    ...Object.entries(inQuery).map(([name, schema]) => parameter(name, 'query', schema)),
  ];
}

function operationOf(described: Route): Json {
  const { method, path, summary, roles, body, responses } = described;
  const answers = Object.entries(responses).map(([status, content]) => [
    status,
    { description: STATUS_CODES[status], content: content ? contentOf(content, 'output') : undefined },
  ]);
  const error = { $ref: '#/components/responses/Error' };
  const failure = method === 'head' ? { description: 'Only the status tells the cause' } : error;
  return {
    operationId: [method, ...(path.match(/\w+/g) ?? ['root'])].join('_'),
    summary,
    description: roles === 'anyone' ? 'Needs no token.' : `Roles: ${['admin', ...roles].join(', ')}.`,
    // The empty requirement stands for a server without BATON_ADMIN_TOKEN.
    security: roles === 'anyone' ? [] : [{ token: [] }, {}],
    parameters: parametersOf(described),
    requestBody: body && {
      required: body === 'binary' || !body.safeParse(undefined).success,
      content:
        body === 'binary'
          ? { 'application/octet-stream': { schema: { type: 'string', format: 'binary' } } }
          : contentOf(body, 'input'),
    },
    responses: { ...Object.fromEntries(answers), '4XX': failure, '5XX': failure },
  };
}

function documentOf(routes: Route[]): Json {
  const paths: Record<string, Json> = {};
  for (const each of routes) paths[each.path] = { ...paths[each.path], [each.method]: operationOf(each) };
  const schemas = (['input', 'output'] as const).flatMap((io) =>
    Object.entries(NAMED[io]).map(([name, schema]) => [name, jsonSchema(schema, io, name)]),
  );
  return {
    openapi: '3.1.0',
    info: { title: 'Baton', version: API_VERSION, description: 'Runs training jobs on machines that fail.' },
    paths,
    components: {
      schemas: Object.fromEntries(schemas),
      responses: {
        Error: {
          description: 'The message names the cause and the remedy',
          content: contentOf(ErrorBody, 'output'),
        },
      },
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
    },
  };
}

/** Takes the table of routes late, since it is in that table itself. */
export function openApi(routes: () => Route[]): Route {
  let document: Json | undefined;
  return route({
    method: 'get',
    path: '/openapi.json',
    summary: 'This API as an OpenAPI 3.1 document',
    roles: ['user', 'worker', 'guest'],
    responses: { 200: ['application/json'] },
    async handle() {
      document ??= documentOf(routes());
      return { status: 200, json: document };
    },
  });
}
