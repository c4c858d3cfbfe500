import { type Logger, pino } from 'pino';
import type { Settings } from '../config/settings.js';

export type { Logger };

const URL_CREDENTIALS = /(\w:\/\/)[^/\s"]*@/g;

/** JSON lines on stderr. Log `messageOf(error)`, not the error: clients attach their credentials to it. */
export function createLogger(component: string, settings: Pick<Settings, 'logLevel'>): Logger {
  return pino(
    {
      level: settings.logLevel,
      base: { component, pid: process.pid },
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      hooks: { streamWrite: (line) => line.replace(URL_CREDENTIALS, '$1') },
    },
    process.stderr,
  );
}
