// biome-ignore-all lint/suspicious/noTemplateCurlyInString: jobs name their variables this way
import { expect, test } from 'vitest';
import type { AttemptState } from '../../shared/contracts/job-state.js';
import type { JobSpec } from '../../shared/contracts/submission.js';
import { adviceOnResuming } from '../../workers/attempt/resume/advice.js';
import { RestoredSave } from '../../workers/attempt/resume/restored-save.js';
import { msBetweenSaves } from '../../workers/attempt/resume/save-pace.js';
import type { Found } from '../../workers/checkpoint/files/listing.js';

const file = (path: string) => ({ path, type: 'file', size: 1000, mtimeUs: 0 }) as Found;

test.each([
  ['out/checkpoint-500/optimizer.pt', 'out/checkpoint-100/optimizer.pt', true],
  ['ckpt/step_100.pt', 'ckpt/step_104.pt', true],
  [
    'logs/version_0/checkpoints/epoch=3-step=80.ckpt',
    'logs/version_1/checkpoints/epoch=0-step=20.ckpt',
    true,
  ],
  ['output/20260301-101500-resnet-96/last.pth.tar', 'output/20260301-101702-resnet-96/last.pth.tar', true],
  ['runs/Mar01_10-15-00_host/model.pt', 'runs/Mar02_08-01-59_host/model.pt', true],
  ['runs/train/exp/weights/last.pt', 'runs/train/exp2/weights/last.pt', true],
  ['weights.07-0.31.keras', 'weights.01-0.92.keras', true],
  ['fold_1/epoch_9.pt', 'fold_2/epoch_1.pt', false],
  ['model_seed1.pt', 'model_seed2.pt', false],
  ['lr_0.1/model.pt', 'lr_0.01/model.pt', false],
  ['model_lr0.1.pt', 'model_lr0.01.pt', false],
  ['teacher.pt', 'student.pt', false],
  ['checkpoint-500/model.bin', 'checkpoint-0/model.bin', false],
])('after %s, writing %s is the same save again: %s', (restored, written, expected) => {
  expect(new RestoredSave([file(restored)]).isRedoneBy(written)).toBe(expected);
});

test.each([
  [
    'p.add_argument("--resume", action="store_true")\np.add_argument("--lr")',
    'ckpt.pt',
    "--resume-args '--resume'",
  ],
  [
    "p.add_argument('--resume')\np.add_argument('--x', action='store_true')",
    'e_12.h5',
    "'--resume ${latest:e_*.h5}'",
  ],
  [
    'trainer.train(args.resume_from_checkpoint)',
    'step_4/model.bin',
    "'--resume_from_checkpoint ${BATON_LATEST_CHECKPOINT}'",
  ],
  [
    'import hydra\nfit(ckpt_path=cfg.ckpt_path)',
    'last.ckpt',
    "--auto-resume, or with --resume-args 'ckpt_path=${latest:last.ckpt}'",
  ],
  ['', "it's $(mine).pt", "'--resume ${latest:it*s*mine*.pt}', putting the script's own flag"],
])('the advice for %j', async (training_script, save, expected) => {
  const spec = { training_script, command: null, resume_args: [] } as unknown as JobSpec;
  expect(await adviceOnResuming({ spec, jobDir: '.', written: [file(save)], save })).toContain(expected);
});

test("saves are asked for by Young's rule, within the job's interval", () => {
  const lost = { outcome: 'lost', script_started_at: 1, last_seen_at: 100_001 } as AttemptState;
  expect(msBetweenSaves(2000, { attempts: [] }, 0, 300_000)).toBe(200_000);
  expect(msBetweenSaves(2000, { attempts: [] }, 200_000, 300_000)).toBe(120_000);
  expect(msBetweenSaves(2000, { attempts: [] }, 0, 60_000)).toBe(60_000);
  expect([0, 40_000, 600_000].map((ran) => msBetweenSaves(80, { attempts: [] }, ran, 300_000))).toEqual([
    8000, 10_000, 24_000,
  ]);
  expect(msBetweenSaves(500, { attempts: [lost, lost] }, 0, 300_000)).toBe(10_000);
  expect(msBetweenSaves(2000, { attempts: [{ ...lost, outcome: 'drained' }] }, 200_000, 300_000)).toBe(
    120_000,
  );
});
