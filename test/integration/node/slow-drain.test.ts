import { describe, expect, onTestFinished, test } from 'vitest';
import { startCluster } from '../../support/cluster.js';
import { WAIT_FOR_SIGNAL } from '../../support/python.js';
import { startProxy } from '../../support/tcp-proxy.js';
import { SANDBOXES } from '../../support/test-node.js';
import { canHave, MINIO } from '../../support/tools.js';

const SAVES_TWICE = `
import os, pathlib, signal, sys, time
save = pathlib.Path(os.environ["OUTPUT_DIR"], "save")
if os.environ.get("BATON_RESUMED"):
    sys.exit(print("resumed with", save.read_text()))
signal.signal(signal.SIGTERM, lambda *_: (save.write_text("the second save"), sys.exit(0)))
save.write_text("the first save")
pathlib.Path(os.environ["BATON_COMMIT_FILE"]).touch()
${WAIT_FOR_SIGNAL}`;

describe.runIf(await canHave(MINIO))('when the upload takes longer than the drain allows', () => {
  test.each(SANDBOXES)(
    'the worker leaves, and the checkpoint before is used (sandbox %s)',
    async (sandbox) => {
      const env = { BATON_SANDBOX: sandbox, BATON_DRAIN_SECONDS: '2' };
      const cluster = await startCluster({ store: 's3', workers: 0, env });
      onTestFinished(() => cluster.stop());
      const link = await startProxy(cluster.minio?.port ?? 0);
      onTestFinished(() => link.stop());
      const first = await cluster.startWorker({
        env: { AWS_ENDPOINT_URL: link.via(cluster.minio?.endpoint ?? '') },
      });
      const id = await cluster.submit(SAVES_TWICE);
      const before = await cluster.untilJob(id, (job) => job.checkpoint_key);

      link.stall();
      await Promise.all([first.terminate(), cluster.startWorker()]);
      const job = await cluster.untilJob(id, 'COMPLETED');
      expect(job.attempts[1]?.resumed_from).toBe(before.checkpoint_key);
      expect(await cluster.logs(id)).toContain('resumed with the first save');
    },
  );
});
