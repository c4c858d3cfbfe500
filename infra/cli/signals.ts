import { constants } from 'node:os';

const ECHO_MS = 300;

/** Calls `stop` on the first SIGINT, SIGTERM or SIGHUP. A second one ends the process at once. */
export function onStopSignal(stop: (exitStatus: number) => void): void {
  let firstAt: number | undefined;
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    const exitStatus = 128 + constants.signals[signal];
    process.on(signal, () => {
      if (firstAt === undefined) {
        firstAt = performance.now();
        return stop(exitStatus);
      }
      // Under npm and npx one Ctrl-C arrives twice: from the terminal, and passed on by npm.
      const isEcho = signal === 'SIGINT' && process.env.npm_command && performance.now() - firstAt < ECHO_MS;
      // A closing terminal may hang up more than once, and nobody there is asking for haste.
      if (!isEcho && signal !== 'SIGHUP') process.exit(exitStatus);
    });
  }
}

/** Starts a service that runs until it is asked to stop. A signal during the start just ends the process. */
export async function startService<T>(
  start: () => Promise<T>,
): Promise<{ service: T; stopAsked: Promise<void> }> {
  let started = false;
  const stopAsked = new Promise<void>((resolve) =>
    onStopSignal(() => (started ? resolve() : process.exit(0))),
  );
  const service = await start();
  started = true;
  return { service, stopAsked };
}
