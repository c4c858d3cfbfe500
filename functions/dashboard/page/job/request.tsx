import type { JSX } from 'preact';
import type { JobSpec } from '../../../../shared/contracts/submission.js';
import { formatBytes, plural } from '../../../../shared/runtime/units.js';
import { usePolled } from '../api/polling.js';
import { send } from '../api/requests.js';
import { Action } from '../parts/action.js';
import { Card, Fact } from '../parts/layout.js';

// Invisible characters, such as those that reverse the direction of text, could hide code from a reviewer.
function revealed(text: string): string {
  return text.replace(
    /(?![\n\t])[\p{Cc}\p{Cf}]/gu,
    (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`,
  );
}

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
      <Source title="Requirements" text={spec.requirements} />
      <Source title="Config" text={spec.training_config === '{}' ? null : spec.training_config} />
      <Source title="Variables" text={assignments(spec.env).join('\n')} />
      <Fact title="Secrets">{spec.secret_names.join(', ')}</Fact>
      <Fact title="Project">
        {spec.code &&
          `${formatBytes(spec.code.file.bytes)} of files that are not shown here, sha256:${spec.code.sha256}`}
      </Fact>
      <Fact title="Dataset">{spec.dataset && (spec.dataset.ref ?? 'uploaded')}</Fact>
      <Fact title="Base model">{spec.base_model?.ref}</Fact>
      <Fact title="Needs">{needsOf(spec)}</Fact>
      <Fact title="Checkpoints">
        {`${spec.output_dir}/ · ${spec.checkpoint_mode} mode · interval ${spec.checkpoint_interval_seconds} s · keeps ${spec.keep_checkpoints}`}
      </Fact>
    </dl>
  );
}

/** What a job runs. A review can be given only once that is on the page. */
export function Request({ id, review }: { id: string; review: boolean }): JSX.Element {
  const { value, refusal } = usePolled<{ spec: JobSpec }>(`jobs/${id}/request`);
  const decisions = review && value && (
    <span class="buttons">
      <Action
        label="Reject"
        tone="danger"
        hint="Requeue it, never again to this worker"
        run={() => send('POST', `jobs/${id}/reject`)}
      />
      <Action label="Approve" tone="primary" run={() => send('POST', `jobs/${id}/approve`)} />
    </span>
  );
  return (
    <Card title={review ? 'Review' : 'Request'} tools={decisions}>
      {value ? <Spec spec={value.spec} /> : <p class="muted padded">{refusal ?? 'Loading…'}</p>}
    </Card>
  );
}
