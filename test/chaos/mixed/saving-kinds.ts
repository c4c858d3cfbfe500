import assert from 'node:assert/strict';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import { KILLED_FOR_TEST } from '../../../shared/contracts/states.js';
import { runOnNodes } from '../nodes.js';
import { weightsPlan } from '../weights.js';
import { asProject, closedGate, type Kinds, Training, type Turn, train } from './training.js';

async function onNodes({ rig, random, afterwards }: Turn, explicit: boolean, request: JobRequest = {}) {
  const { job, checkArtifact } = await runOnNodes(rig, explicit, random, {
    worker_labels: { takes: 'any' },
    ...request,
  });
  afterwards(checkArtifact);
  return [job];
}

/** The ways to start a script, and to have its saves stored. */
export const SAVING_KINDS: Kinds = {
  'script, auto': (turn) => train(turn, { checkpoint_mode: 'auto' }),
  'script, interval': (turn) => train(turn, { checkpoint_mode: 'interval' }),
  'script, explicit': (turn) => train(turn, { checkpoint_mode: 'explicit' }),
  'several nodes, auto': (turn) => onNodes(turn, false),
  'several nodes, explicit': (turn) => onNodes(turn, true),
  'several nodes, GPUs': (turn) => onNodes(turn, true, { nodes: 2, min_nodes: undefined, gpus: 1 }),

  async 'project, with setup_command and resume_args'(turn) {
    const request = {
      ...(await asProject(turn)),
      output_dir: '.',
      setup_command: 'printf "$GREETING" > prepared',
      resume_args: [`\${latest:last-*}`],
      checkpoint_exclude: ['*.tmp', '__pycache__', 'prepared'],
      env: { GREETING: 'hello $WHOM', WHOM: 'there' },
      expand_env: true,
    };
    return train(turn, request, { takes_resume_args: true, files: { prepared: sha256Hex('hello there') } });
  },

  async 'project, with a shell line'(turn) {
    const command = ['bash', '-c', 'test -d "$OUTPUT_DIR" && python trainer.py'];
    return train(turn, { ...(await asProject(turn)), command });
  },

  async 'saves on request'(turn) {
    // Naming the variable in the command keeps the job from workers that do not set it.
    const command = ['bash', '-c', 'test -n "$BATON_SAVE_FILE" && exec python trainer.py'];
    // Without a commit it may be killed as it begins its next save.
    const weights = { ...weightsPlan(turn.random, true), in_place: false };
    const config = { request_variable: 'BATON_SAVE_FILE', handler: false, save_every: 30, weights };
    return train(turn, { ...(await asProject(turn)), command }, config);
  },

  async test_resume(turn) {
    const gate = closedGate(turn);
    const training = await new Training(turn, { test_resume: true }, gate.config).submit();
    // A fault may come before Baton's own kill.
    await training
      .until('a kill', ({ attempts }) =>
        attempts.some(({ reason, resumed_from }) => reason === KILLED_FOR_TEST || resumed_from),
      )
      .finally(gate.open);
    return [await training.completed()];
  },

  async 'saves outside its output folder'(turn) {
    const stray = String(turn.random.whole(0, 1e9));
    const worker_labels = { worker: turn.random.pick(['direct', 'joined']) };
    const training = await new Training(turn, { worker_labels }, { stray }).submit();
    const job = await training.completed();
    turn.afterwards(async () =>
      assert.equal(String(await training.handle.readFile('model.ckpt', { strays: true })), stray),
    );
    return [job];
  },
};
