import express, {
  type Express,
  type NextFunction,
  type Request,
  type RequestHandler,
  type Response,
} from 'express';
import type { QueueEvents } from '../../shared/queues/events.js';
import { ApiError, quoted } from '../api-error.js';
import type { Deps } from '../deps.js';
import { validate } from '../http/requests/validate.js';
import { ROUTES } from '../http/routes.js';
import type { Route } from '../route.js';
import { authorize, closeOnRevocation } from './access.js';
import { refuseForged } from './browser-guard.js';
import { BOARD_PATH, bullBoard } from './bull-board.js';
import { refusalPage } from './refusal-page.js';
import { sendError, sendResult } from './respond.js';
import { signInPage } from './sign-in-page.js';
import { patternOf, valuesOf } from './url-values.js';

function bind(route: Route, deps: Deps): RequestHandler {
  return async (request, response) => {
    const gone = new AbortController();
    response.once('close', () => gone.abort());
    const caller = await authorize(request, route.roles, deps);
    closeOnRevocation(response, caller, deps);
    const { params, search } = valuesOf(route, request);
    // `?state=` with nothing after it is how a form leaves a field out.
    const given = Object.fromEntries(Object.entries(search).filter(([, value]) => value !== ''));
    const query = route.query && validate(route.query, given, 'The query');
    const isHead = request.method === 'HEAD';
    const result = await route.handle(
      { params, query, headers: request.headers, body: request, caller, isHead, signal: gone.signal },
      deps,
    );
    await sendResult(response, result, gone.signal);
  };
}

function refuseMethod(path: string): RequestHandler {
  const allowed = ROUTES.filter((route) => route.path === path)
    .map((route) => route.method.toUpperCase())
    .join(', ');
  return (request, response) => {
    response.set('allow', allowed);
    throw new ApiError(405, 'method_not_allowed', `${path} takes ${allowed}, not ${request.method}.`);
  };
}

/** Binds the HTTP handlers to Express. */
export function createApp(deps: Deps, queues: QueueEvents): Express {
  const app = express().disable('x-powered-by').disable('etag');
  app.use((request, response, next) => {
    response.set({
      'x-content-type-options': 'nosniff',
      'x-frame-options': 'DENY',
      'cache-control': 'no-store',
    });
    refuseForged(request, deps.settings.adminToken !== undefined);
    next();
  });
  for (const path of new Set(ROUTES.map((route) => route.path))) {
    const bound = app.route(patternOf(path));
    for (const route of ROUTES.filter((each) => each.path === path)) bound[route.method](bind(route, deps));
    bound.all(refuseMethod(path));
  }
  app.use(BOARD_PATH, bullBoard(deps, queues));
  app.use((request) => {
    throw new ApiError(
      404,
      'route_not_found',
      `There is no route ${quoted(request.path)}. /openapi.json lists them.`,
    );
  });
  app.use(signInPage, refusalPage);
  app.use((error: unknown, request: Request, response: Response, _next: NextFunction) =>
    sendError(request, response, error, deps.log),
  );
  return app;
}
