import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { tarOf } from '../../support/archives.js';
import { plannedFile } from '../../support/planned.js';
import { WAIT_FOR_SIGNAL } from '../../support/python.js';
import { openTestNode, SANDBOXES, type TestNode } from '../../support/test-node.js';

// The trainer saves with the help of a child, which the signal must spare.
const FILES = {
  'train.py': `
import os, signal, sys, time
batches, to_loader = os.pipe()
loader = os.fork()
if loader == 0:
    os.close(to_loader)
    os._exit(len(os.read(batches, 9)))
def save(*_):
    os.write(to_loader, b"123")
    print("saved", os.WEXITSTATUS(os.waitpid(loader, 0)[1]), flush=True)
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
print("training", flush=True)
${WAIT_FOR_SIGNAL}`,
  // As on a busy machine, the shell often gets its turn only after the trainer has left.
  'starves_its_shell.py': `
import os, signal, time
shell, core = os.getppid(), {min(os.sched_getaffinity(0))}
os.sched_setaffinity(0, core)
os.sched_setaffinity(shell, core)
os.sched_setscheduler(shell, os.SCHED_IDLE, os.sched_param(0))
signal.signal(signal.SIGTERM, lambda *_: os._exit(3))
print("training", flush=True)
while True: pass`,
  'run.sh': 'python train.py\necho next line',
};

let node: TestNode;
beforeAll(async () => {
  node = await openTestNode({ env: { BATON_SANDBOX: SANDBOXES.at(-1) } });
});
afterAll(() => node.close());

async function training(lines: string) {
  const { command } = (await plannedFile({ command: lines })).request;
  const code = await node.blob('project', tarOf(FILES));
  const { workspace, start, seen, untilPrinted } = node.attempt({ command, code });
  onTestFinished(() => workspace.remove());
  const script = await start();
  await untilPrinted('training\n');
  return { script, seen, untilPrinted };
}

test.each([
  'python train.py\necho next line',
  'python train.py 2>&1 | tee log\necho next line',
  'bash run.sh | tee log',
  'sleep 600 &\npython train.py\necho next line',
  'python train.py | cat &\nwait\necho next line',
  'trap "rm -f scratch" EXIT\npython train.py 2>&1 | tee log &\nwait $!\necho next line',
  'trap "rm -f scratch" EXIT\npython train.py\necho next line',
  'trap "rm -f scratch" EXIT\npython train.py &\nwait\necho next line',
  "trap 'kill $(jobs -p); wait; exit 0' TERM\npython train.py | tee log &\nwait\necho next line",
  'trap "rm -f scratch" EXIT\nbash run.sh &\nwait\necho next line',
  "trap 'kill $!; wait $!; exit' TERM\npython train.py &\nwait $!\necho next line",
])('the trainer gets the stop signal and saves, and no later line runs: %j', async (lines) => {
  const { script, seen } = await training(lines);
  expect(await script.handlesTermination()).toBe(true);
  script.terminate();
  expect(await script.exited).toMatchObject({ code: 0, signalledByBaton: true });
  expect(seen.stdout).toBe('training\nsaved 3\n');
});

test("a helper's handler in the background is not taken for the trainer's", async () => {
  const { script, untilPrinted } = await training('python train.py &\n(echo deaf; exec sleep 600)');
  await untilPrinted('deaf');
  expect(await script.handlesTermination()).toBe(false);
});

test("a shell's own trap gets the signal where the trainer has no handler", async () => {
  const traps = "trap 'rm -f scratch' EXIT; trap 'echo asked to save; exit' TERM";
  const { script, seen } = await training(`${traps}\nsh -c 'echo training; exec sleep 600' &\nwait`);
  script.terminate();
  await script.exited;
  expect(seen.stdout).toBe('training\nasked to save\n');
});

test("the trainer's exit status is the job's, even if its shell is slow to stop", async () => {
  // Many rounds, since the shell is late in only some. A background command makes a round slow, so just the last has one.
  for (const background of [...Array(15).fill(''), 'sleep 600 &\n']) {
    const { script } = await training(`${background}python starves_its_shell.py\necho next line`);
    script.terminate();
    expect(await script.exited).toMatchObject({ code: 3, signalledByBaton: true });
  }
});
