import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PutObjectCommand } from '@aws-sdk/client-s3';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import type { JobRequest } from '../../../shared/contracts/job-request.js';
import { tarOf } from '../../support/archives.js';
import { clientOf } from '../../support/s3-front.js';
import { tempFolder } from '../../support/temp-folder.js';
import { CONDA_FILE, PACKAGE } from './supplies.js';
import { asProject, type Kinds, Training, type Turn, train } from './training.js';

/** New for each job, so that no worker has it yet. */
function newData({ random }: Turn) {
  const name = `rows-${random.whole(0, 1e9)}.bin`;
  const bytes = createHash('shake128', { outputLength: random.whole(1000, 3_000_000) })
    .update(name)
    .digest();
  return { name, bytes, sha256: sha256Hex(bytes) };
}

/** The script compares each of `files` with its SHA-256, in every attempt. */
export const INPUT_KINDS: Kinds = {
  async 'dataset, uploaded'(turn) {
    const { name, bytes, sha256 } = newData(turn);
    const files = { $DATASET_PATH: sha256 };
    const training = await new Training(turn, { dataset_type: 'object_store' }, { files }).submit();
    const upload = { query: { filename: name }, bytes, alreadyDone: 409 };
    await turn.rig.client.connection.call('POST', `/jobs/${training.handle.id}/upload`, upload);
    return [await training.completed()];
  },

  async 'dataset and base model, as blobs'(turn) {
    const [rows, model] = [newData(turn), newData(turn)];
    const upload = (path: string) => turn.rig.client.uploadInput(path);
    const request: JobRequest = {
      dataset_type: 'object_store',
      dataset_ref: await upload(tempFolder({ [`train/${rows.name}`]: rows.bytes })),
      base_model_type: 'object_store',
      base_model_ref: await upload(join(tempFolder({ [model.name]: model.bytes }), model.name)),
    };
    const files = { [`$DATASET_PATH/train/${rows.name}`]: rows.sha256, $BASE_MODEL_PATH: model.sha256 };
    return train(turn, request, { files });
  },

  'dataset, an archive at a URL'(turn) {
    const text = newData(turn).sha256;
    const compression = turn.random.pick(['gz', 'xz'] as const);
    const archive = tarOf({ 'rows.txt': text }, compression);
    const dataset_ref = turn.rig.supplies.publish(`${text}.tar.${compression}`, archive);
    const request: JobRequest = { dataset_type: 'url', dataset_ref, unpack: compression === 'xz' };
    return train(turn, request, { files: { '$DATASET_PATH/rows.txt': sha256Hex(text) } });
  },

  async 'dataset, in S3'(turn) {
    const [{ name, bytes, sha256 }, { s3 }] = [newData(turn), turn.rig.supplies];
    const client = clientOf(s3);
    const put = new PutObjectCommand({ Bucket: s3.bucket, Key: `${sha256}/${name}`, Body: bytes });
    await client.send(put).finally(() => client.destroy());
    const request: JobRequest = {
      dataset_type: 's3',
      dataset_ref: `s3://${s3.bucket}/${sha256}/`,
      env: s3.env,
    };
    return train(turn, request, { files: { [`$DATASET_PATH/${name}`]: sha256 } });
  },

  'dataset at a path, and a base model by name'(turn) {
    const { name, bytes, sha256 } = newData(turn);
    const dataset_ref = join(turn.rig.supplies.shared, name);
    writeFileSync(dataset_ref, bytes);
    const request: JobRequest = {
      dataset_type: 'path',
      dataset_ref,
      base_model_type: 'hf',
      base_model_ref: 'a/b',
    };
    return train(turn, request, { files: { $DATASET_PATH: sha256 }, variables: { BASE_MODEL_REF: 'a/b' } });
  },

  async "another job's output, as a base model or by depends_on"(turn) {
    const first = await new Training(turn).submit();
    const job = await first.completed();
    const asModel = turn.random.chance(0.5);
    const request: JobRequest = asModel
      ? { base_model_type: 'job', base_model_ref: job.job_id }
      : { depends_on: [job.job_id] };
    // The first job's files are themselves checked afterwards.
    const listed = await first.handle.files({ glob: '*-rank0.*' });
    assert(listed.length > 0, `${job.job_id} lists no weights`);
    const folder = asModel ? '$BASE_MODEL_PATH' : `$INPUTS_DIR/${job.job_id}`;
    const files = Object.fromEntries(listed.map(({ path, sha256 }) => [`${folder}/${path}`, sha256]));
    return [job, ...(await train(turn, request, { files }))];
  },

  async secrets(turn) {
    const SECRET = `secret-${turn.random.whole(0, 1e9)}`;
    const files = { [`${turn.rig.supplies.shared}/$SECRET`]: sha256Hex('') };
    writeFileSync(join(turn.rig.supplies.shared, SECRET), '');
    const training = await new Training(turn, { secrets: { SECRET } }, { files }).submit();
    const job = await training.ended();
    // Only Redis has them.
    if (training.hasMetWipe && job.error_code === 'input_lost') return [job];
    const completed = await training.completed();
    assert(training.log.includes('the secret is ***') && !training.log.join().includes(SECRET), job.job_id);
    return [completed];
  },
};

/** Jobs that differ in this variable share no environment, so some builds meet the faults. */
function withPackage(turn: Turn, request: JobRequest) {
  const env = { MAX_JOBS: String(turn.random.whole(1, 4)) };
  return train(turn, { ...request, env }, { imports: [PACKAGE] });
}

export const ENVIRONMENT_KINDS: Kinds = {
  'environment, requirements': (turn) =>
    withPackage(turn, { requirements: `--no-index\n--find-links ${turn.rig.supplies.wheels}\n${PACKAGE}\n` }),

  async 'environment, uv.lock'(turn) {
    const project = await asProject(turn, turn.rig.supplies.lockedProject);
    return withPackage(turn, { ...project, requirements_file: 'uv.lock' });
  },

  async 'environment, pyproject.toml'(turn) {
    const project = await asProject(turn, {
      'pyproject.toml': turn.rig.supplies.lockedProject['pyproject.toml'],
    });
    return withPackage(turn, { ...project, requirements_file: 'pyproject.toml' });
  },

  async 'environment, conda'(turn) {
    const yml = `channels: [file://${turn.rig.supplies.channel}, nodefaults]\ndependencies: [greeter]\n`;
    const project = await asProject(turn, { 'environment.yml': yml });
    const files = { [`$CONDA_PREFIX/${CONDA_FILE.path}`]: sha256Hex(CONDA_FILE.text) };
    return train(turn, { ...project, requirements_file: 'environment.yml' }, { files });
  },
};
