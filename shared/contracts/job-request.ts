import { z } from 'zod';
import { MOST_NODES } from './node-limit.js';
import { MOST_UNSENT_PATHS } from './unsent-paths.js';

// Requests are typed by hand, so "2" is as good as 2 and "yes" as true.
function lenientNumber(number: z.ZodNumber, expected: string) {
  const quoted = z
    .string()
    .regex(/^-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$/, `must be ${expected}`)
    .describe(`In quotes, ${expected}`);
  return z
    .union([number, quoted], `must be ${expected}`)
    .transform(Number)
    .refine((value) => number.safeParse(value).success, `must be ${expected}`);
}

function whole(least: number, most: number) {
  const expected = `a whole number from ${least} to ${most}`;
  return lenientNumber(
    z.int(`must be ${expected}`).min(least, `must be ${expected}`).max(most, `must be ${expected}`),
    expected,
  );
}

function amount(least: number, most: number, unit: string) {
  const expected = `a number of ${unit} from ${least} to ${most}`;
  return lenientNumber(
    z.number().min(least, `must be ${expected}`).max(most, `must be ${expected}`),
    expected,
  );
}

const truth = z.union(
  [
    z.boolean(),
    z.enum(['true', 'false', 'yes', 'no', 'on', 'off']).transform((word) => /^(true|yes|on)$/.test(word)),
  ],
  'must be true or false',
);

// biome-ignore lint/suspicious/noControlCharactersInRegex: NUL is the one character a process cannot be given
const withoutNul = z.string('must be text').regex(/^[^\x00]*$/, 'must not contain a NUL character');
const filled = withoutNul.min(1, 'must not be empty');
const label = filled
  .max(200, 'must be at most 200 characters')
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they would act on a terminal that shows the label
  .regex(/^[^\x00-\x1f\x7f]*$/, 'must be one line of text');
const scalar = z.union([withoutNul, z.number(), z.boolean()], 'must be text').transform(String);
const variableName = z
  .string()
  .regex(/^[A-Za-z_]\w*$/, 'must be a variable name: letters, digits and underscores');
const variables = z.record(variableName, scalar, 'must be an object of names and values');
const words = z.array(scalar, 'must be a list of arguments, such as ["python", "train.py"]');
const inputType = z.enum(
  ['object_store', 'url', 'path', 'hf', 's3', 'job'],
  'must be object_store, url, path, hf, s3 or job',
);

export const groupName = label;

const fields = {
  training_script: filled.describe('Python source'),
  command: words.min(1, 'must name a program').describe('An argument vector, run without a shell'),
  code_ref: z
    .string('must be text')
    .regex(/^(sha256:)?[0-9a-fA-F]{64}$/, 'must be sha256:HEX of an uploaded blob')
    .describe('The blob with the project folder'),
  unsent_paths: z
    .array(filled.max(4096), 'must be a list of paths')
    .max(MOST_UNSENT_PATHS)
    .describe('What was left out of the project. If the job fails on one, its error says so'),
  resume_args: words.describe('Appended on a resumed attempt, if every variable they name is set'),
  auto_resume: truth.describe('Make the training framework save and resume'),
  resume_from: filled.max(200).describe("JOB or JOB:CHECKPOINT: start from another job's checkpoint"),
  allow_guests: truth.describe(
    "It may run on a guest's machine, whose owner can then read its code, data and secrets",
  ),
  test_resume: truth.describe('Kill the script once, after its first save is stored'),
  name: label,
  group: groupName,
  env: variables,
  expand_env: truth.describe('Fill in the variables that values of env name'),
  secrets: variables.describe('Variables that are never shown again'),
  requirements: withoutNul.describe('The text of a requirements.txt'),
  requirements_file: filled
    .max(1024)
    .describe('A requirements file, pyproject.toml, uv.lock or environment.yml in the project'),
  setup_command: withoutNul.describe('A shell line run before each attempt'),
  training_config_json: z
    .union(
      [withoutNul, z.record(z.string(), z.unknown()), z.array(z.unknown())],
      'must be a JSON object, or JSON text',
    )
    .describe('Given to the script as TRAINING_CONFIG'),
  dataset_type: inputType,
  dataset_ref: filled.max(8192),
  base_model_type: inputType,
  base_model_ref: filled.max(8192),
  unpack: truth.describe('Also unpack inputs that end in .tar.xz, .tar.bz2 or .tar.zst'),
  nodes: whole(1, MOST_NODES).describe('Workers that run it together. gpus and the other needs are per node'),
  min_nodes: whole(1, MOST_NODES).describe('An attempt starts on as few nodes as this, rather than wait'),
  gpus: whole(0, 1024),
  requires_gpu: truth,
  min_vram_gb: amount(0, 1e6, 'GiB').describe('Per GPU'),
  min_ram_gb: amount(0, 1e6, 'GiB'),
  min_disk_gb: amount(0, 1e9, 'GiB'),
  worker_labels: z.record(label, scalar, 'must be an object of labels and values'),
  priority: whole(-1_000_000_000, 1_000_000_000).describe('Higher first'),
  max_worker_losses: whole(0, 1_000_000),
  attempt_timeout_seconds: amount(0.001, 1e9, 'seconds'),
  stall_timeout_seconds: amount(0.001, 1e9, 'seconds').describe(
    'Stop and resume a script that prints and saves nothing for this long',
  ),
  depends_on: z
    .array(z.union([filled, z.int().min(0)], 'must be a job id'), 'must be a list of job ids')
    .describe('Job ids. In a batch, also the position (from 0) or name of an earlier job'),
  depends_on_mode: z.enum(['completed', 'ended'], 'must be completed or ended'),
  output_dir: filled.max(1024).describe("The folder to checkpoint, relative to the job's own"),
  checkpoint_mode: z.enum(['auto', 'interval', 'explicit'], 'must be auto, interval or explicit'),
  checkpoint_interval_seconds: amount(0.001, 2_000_000, 'seconds'),
  keep_checkpoints: whole(1, 1000),
  checkpoint_exclude: z.array(filled.max(1024), 'must be a list of globs').max(1000),
};

type Nullish<Shape extends Record<string, z.ZodType>> = {
  [K in keyof Shape]: z.ZodOptional<z.ZodNullable<Shape[K]>>;
};

/** The body of `POST /jobs`. A field that is null counts as left out. */
export const JobRequest = z
  .strictObject(
    Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, field.nullish()])) as Nullish<
      typeof fields
    >,
    'must be a JSON object',
  )
  .meta({
    // For the OpenAPI document. The handler checks this rule itself, to give a plainer message.
    oneOf: [
      { required: ['training_script'], properties: { training_script: { type: 'string' } } },
      { required: ['command'], properties: { command: { type: 'array' } } },
    ],
  });
export type JobRequest = z.input<typeof JobRequest>;
export type ParsedJobRequest = z.output<typeof JobRequest>;

export const BatchRequest = z.strictObject({
  jobs: z.array(JobRequest, 'must be a list of job requests').min(1, 'must not be empty'),
});

export const GroupLeaseRequest = z.strictObject({ discard_results: truth.optional() });
