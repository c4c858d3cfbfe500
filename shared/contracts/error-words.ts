// Finds the cause in what a failed script printed. No zod here: client commands must start quickly.

/** A launcher only passes on that one of its ranks has failed. */
export const OF_LAUNCHER =
  /ChildFailedError|SignalException|CalledProcessError|ProcessRaisedException|ProcessExitedException/;
/** What Gloo, NCCL, torch's store and JAX say when another rank has gone. */
export const OF_LOST_PEER =
  /gloo\/transport\/|caused by a remote worker|connectFullMesh failed|DistNetworkError|Did the remote server shutdown|ncclRemoteError|remote process exited|closed by (remote )?peer|NCCL communicator was aborted|Watchdog caught collective|JAX distributed service detected/;

const LONGEST_LINE = 1000;
const RANK = /^(?:\[\w+\]: ?)+/;
const FRAME = /^\s+File ".*", line \d/;
const NAMED_AS_ERROR = /^[\w.]*(?:Error|Exception)(?::|$)/;
const ANY_EXCEPTION = /^[A-Za-z_][\w.]*(?::|$)/;
const CRASH = /Signal \d+ \(SIG(?!TERM)\w+\) received/;
/** A bar ends without a line break, so other text may follow it. */
const BAR = /^.*(?:\d%\|[^|]*\|[^[]*|\d\w{0,12} )\[\d+:\d\d[^\]]*\]/;
/** Rules, and the advice that pip and Baton add. */
const NO_CAUSE =
  /^[\W_]*$|^\[notice\]|^It had resumed from checkpoint |^The interpreter differs from the last| was not sent with the job\./;

function linesOf(text: string): string[] {
  return text
    .split('\n')
    .map((line) => line.slice(0, LONGEST_LINE).replace(RANK, '').replace(BAR, '').trimEnd());
}

/** The script's own last exception or crash: not its launcher's, nor one that another rank's end caused. */
export function exceptionIn(stderr: string): string | undefined {
  let [followsFrame, isIgnored] = [false, false];
  let exception: string | undefined;
  let crash: string | undefined;
  for (const line of linesOf(stderr)) {
    crash = CRASH.exec(line)?.[0] ?? crash;
    // Python says this of errors in clean-up, which come after the one that ended the script.
    if (line.startsWith('Exception ignored ')) isIgnored = true;
    else if (NAMED_AS_ERROR.test(line) || (followsFrame && ANY_EXCEPTION.test(line))) {
      if (!isIgnored && !OF_LAUNCHER.test(line) && !OF_LOST_PEER.test(line)) exception = line;
      isIgnored = false;
    }
    followsFrame = FRAME.test(line) || (followsFrame && line.startsWith(' '));
  }
  return exception ?? crash;
}

/** The one line of a job's `error` that best says why it failed. Its first line says how it ended. */
export function causeOf(error: string): string {
  const [first = '', ...rest] = error.trim().split('\n');
  const summary = first.replace(/:$/, '');
  // A process that was killed had no last word.
  if (rest.length === 0 || /ran out of memory|was killed by SIG(?:KILL|SEGV|BUS)/.test(first)) return summary;
  const stderr = rest.join('\n');
  return (
    /exited with code \d+: (.+)/.exec(summary)?.[1] ??
    exceptionIn(stderr) ??
    linesOf(stderr).findLast((line) => OF_LOST_PEER.test(line)) ??
    (/ChildFailedError/.test(stderr)
      ? undefined
      : linesOf(stderr).findLast((line) => !NO_CAUSE.test(line))) ??
    summary
  ).trim();
}
