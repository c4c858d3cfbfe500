import { type LevelWithSilent, type Logger, pino } from 'pino';

export type { Logger };

const URL_CREDENTIALS = /(\w:\/\/)[^/\s"]*@/g;

function forPeople(line: string): string {
  const { level, time, component: _component, pid: _pid, msg, ...fields } = JSON.parse(line);
  const facts = Object.entries(fields).map(
    ([name, value]) =>
      ` ${name}=${typeof value === 'string' && /^[!-~]+$/.test(value) ? value : JSON.stringify(value)}`,
  );
  return `${new Date(time).toTimeString().slice(0, 8)} ${level === 'info' ? '' : `${level}: `}${msg}${facts.join('')}\n`;
}

function finishLine(line: string): string {
  const safe = line.replace(URL_CREDENTIALS, '$1');
  return process.stderr.isTTY ? forPeople(safe) : safe;
}

/** JSON lines on stderr, or plain ones on a terminal. Log `messageOf(error)`, not the error: clients attach their credentials to it. */
export function createLogger(component: string, settings: { logLevel: LevelWithSilent }): Logger {
  return pino(
    {
      level: settings.logLevel,
      base: { component, pid: process.pid },
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      hooks: { streamWrite: finishLine },
    },
    process.stderr,
  );
}
