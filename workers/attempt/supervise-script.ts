import type { ScriptExit, ScriptProcess } from '../process/script-process.js';
import type { AttemptContext } from './context/attempt-context.js';
import { killOrAbandon, stopScript } from './end-script.js';
import { handOffWhenAsked } from './hand-off-script.js';
import type { ScriptWatchers } from './script-watchers.js';

/** Checkpoints a script until it exits, and ends it if the attempt is interrupted. `setUp` kills it outright. */
export async function superviseScript(
  { host, claimed, log, facts, interruptions, uploads }: AttemptContext,
  script: ScriptProcess,
  watchers: ScriptWatchers,
  setUp: AbortSignal,
  gpuBroken: AbortSignal,
): Promise<ScriptExit> {
  const exited = new AbortController();
  const { checkpointer, saves } = watchers;
  const running = { script, checkpointer, saves, exited: exited.signal, say: log.say };
  const startedAt = performance.now();
  facts.script_started = true;
  host.beat();
  const watching = watchers.watch(running);
  for (const fatal of [setUp, uploads]) {
    if (fatal.aborted) script.kill();
    fatal.addEventListener('abort', () => script.kill(), { signal: exited.signal });
  }
  // A script whose GPU is broken often hangs.
  const onBrokenGpu = (): Promise<void> => killOrAbandon(running, host.settings.stopGraceMs);
  if (gpuBroken.aborted) void onBrokenGpu();
  gpuBroken.addEventListener('abort', onBrokenGpu, { signal: exited.signal });
  void interruptions.stopped.then((why) => {
    if (exited.signal.aborted || !watchers.isInCharge) return;
    log.say(`The job ${why}: stopping the script`);
    return stopScript(running, host.settings.stopGraceMs);
  });
  const handingOff = watchers.isInCharge && handOffWhenAsked(running, interruptions.handOff);

  const exit = await script.exited;
  exited.abort();
  if (interruptions.handOff.isAsked) interruptions.handOff.makeFinal();
  facts.script_exited = true;
  facts.script_ran_ms = Math.round(performance.now() - startedAt);
  // The time-out ends here, not after the final upload.
  if (claimed.job.timeout_ms) host.beat();
  log.endOutput();
  await watching;
  watchers.wasKilledAfterSave = await handingOff;
  return exit;
}
