import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { nodesAskedFor } from '../../../../shared/contracts/job-words.js';
import type { JobSpec } from '../../../../shared/contracts/submission.js';
import { revealed, revealedName } from '../../../../shared/runtime/revealed.js';
import { formatBytes, plural } from '../../../../shared/runtime/units.js';
import { usePolled } from '../api/polling.js';
import { Card, Fact } from '../parts/layout.js';
import { ProjectFiles } from './project-files.js';

function Source({ title, text }: { title: string; text: string | null | undefined }): JSX.Element {
  return <Fact title={title}>{text && <pre>{revealed(text)}</pre>}</Fact>;
}

function commandLine(words: string[] | null): string | undefined {
  return words?.map((word) => (/^[\w./=:,@+-]+$/.test(word) ? word : JSON.stringify(word))).join(' ');
}

function assignments(values: Record<string, string>): string[] {
  return Object.entries(values).map(([name, value]) => `${name}=${value}`);
}

function needsOf({ needs }: JobSpec): string {
  return [
    needs.gpus && plural(needs.gpus, 'GPU'),
    needs.vram_gb && `${needs.vram_gb} GiB VRAM`,
    needs.ram_gb && `${needs.ram_gb} GiB RAM`,
    needs.disk_gb && `${needs.disk_gb} GiB disk`,
    ...assignments(needs.labels),
  ]
    .filter(Boolean)
    .join(' · ');
}

function Spec({ spec }: { spec: JobSpec }): JSX.Element {
  return (
    <dl class="spec">
      <Source title="Script" text={spec.training_script} />
      <Source title="Command" text={commandLine(spec.command)} />
      <Source title="On resume" text={commandLine(spec.resume_args)} />
      <Fact title="Auto-resume">{spec.auto_resume && 'on'}</Fact>
      <Fact title="Starts from">
        {spec.resume_from && `${spec.resume_from.job_id}:${spec.resume_from.checkpoint_id}`}
      </Fact>
      <Source title="Set-up" text={spec.setup_command} />
      <Source title="Requirements" text={spec.requirements ?? spec.requirements_file} />
      <Source title="Config" text={spec.training_config === '{}' ? null : spec.training_config} />
      <Source title="Variables" text={assignments(spec.env).join('\n')} />
      <Fact title="Secrets">{spec.secret_names.join(', ')}</Fact>
      <Fact title="Project">
        {spec.code && `${formatBytes(spec.code.file.bytes)} as uploaded, sha256:${spec.code.sha256}`}
      </Fact>
      <Fact title="Dataset">{spec.dataset && revealedName(spec.dataset.ref ?? 'uploaded')}</Fact>
      <Fact title="Base model">{spec.base_model?.ref && revealedName(spec.base_model.ref)}</Fact>
      <Fact title="Unpack">{spec.unpack && 'on'}</Fact>
      <Fact title="Nodes">{nodesAskedFor(spec)}</Fact>
      <Fact title={spec.nodes > 1 ? 'Needs per node' : 'Needs'}>{needsOf(spec)}</Fact>
      <Fact title="Stall time-out">{spec.stall_timeout_seconds && `${spec.stall_timeout_seconds} s`}</Fact>
      <Fact title="Checkpoints">
        {`${spec.output_dir}/ · ${spec.checkpoint_mode} mode · interval ${spec.checkpoint_interval_seconds} s · keeps ${spec.keep_checkpoints}`}
      </Fact>
    </dl>
  );
}

/** What a job runs. With `decisions` it is a review, which can be given only once the request is on the page. */
export function Request({ id, decisions }: { id: string; decisions?: JSX.Element }): JSX.Element {
  const { value, refusal } = usePolled<{ spec: JobSpec }>(`jobs/${id}/request`);
  // Listing a project means reading all of it, so outside a review that waits for a click.
  const [filesAsked, setFilesAsked] = useState(false);
  const showsFiles = Boolean(decisions) || filesAsked;
  const showFiles = value?.spec.code && !showsFiles && (
    <span class="buttons">
      <button type="button" onClick={() => setFilesAsked(true)}>
        Show files
      </button>
    </span>
  );
  return (
    <Card title={decisions ? 'Review' : 'Request'} tools={value && (decisions ?? showFiles)}>
      {value ? <Spec spec={value.spec} /> : <p class="muted padded">{refusal ?? 'Loading…'}</p>}
      {value?.spec.code && showsFiles && <ProjectFiles jobId={id} command={value.spec.command ?? []} />}
    </Card>
  );
}
