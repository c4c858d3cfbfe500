import type { JSX } from 'preact';
import type { WorkerCommand } from '../../../../shared/contracts/states.js';
import type { Gpu, Worker } from '../../../../shared/contracts/worker.js';
import { plural } from '../../../../shared/runtime/units.js';
import { send } from '../api/requests.js';
import { Action } from '../parts/action.js';
import { Badge } from '../parts/badge.js';
import { Ago, Card, Fact } from '../parts/layout.js';
import { jobLink } from '../parts/navigation.js';

function Commands({ worker: { worker_id, state, jobs } }: { worker: Worker }): JSX.Element {
  const command = (name: WorkerCommand) => (): Promise<string> =>
    send('POST', `workers/${encodeURIComponent(worker_id)}/${name}`);
  const resting = state === 'paused' || state === 'cordoned';
  return (
    <span class="buttons">
      {resting ? (
        <Action label="Resume" tone="primary" hint="Take jobs again" run={command('resume')} />
      ) : (
        <Action label="Cordon" hint="Finish its jobs and take no more" run={command('cordon')} />
      )}
      {state !== 'paused' && (
        <Action
          label="Pause"
          hint="Hand its jobs off and stay"
          question={jobs.length > 0 ? `Pause ${worker_id}? Its jobs are checkpointed and moved.` : undefined}
          run={command('pause')}
        />
      )}
      <Action
        label="Drain"
        tone="danger"
        hint="Hand its jobs off and exit"
        question={`Drain ${worker_id}? It hands its jobs off and exits, and cannot be started again from here.`}
        run={command('drain')}
      />
    </span>
  );
}

function GpuRow({ gpu, jobId }: { gpu: Gpu; jobId: string | undefined }): JSX.Element {
  const { index, name, memory_gb, memory_used_gb, utilization, skipped } = gpu;
  const memory = [memory_used_gb, memory_gb].flatMap((amount) => (amount === null ? [] : Math.round(amount)));
  return (
    <li>
      <span class="clip" title={name}>
        <span class="muted">{index}</span> {name.replace(/^NVIDIA (GeForce )?/, '')}
      </span>
      <span class="load">
        {utilization !== null && (
          <>
            <progress max={100} value={utilization} aria-label={`Load of GPU ${index}`} /> {utilization}%
          </>
        )}
      </span>
      <span class="number muted">{memory.length > 0 && `${memory.join(' / ')} GiB`}</span>
      <span class="number">
        {jobId ? (
          <a href={jobLink(jobId)}>{jobId.slice(0, 6)}</a>
        ) : (
          <span class="muted">{skipped ? 'skipped' : 'free'}</span>
        )}
      </span>
      {skipped && <small class="muted">{skipped}</small>}
    </li>
  );
}

export function WorkerCard({ worker, canCommand }: { worker: Worker; canCommand: boolean }): JSX.Element {
  const tools = (
    <>
      <Badge status={worker.state} />
      {canCommand && worker.state !== 'draining' && <Commands worker={worker} />}
    </>
  );
  return (
    <Card title={worker.worker_id} tools={tools}>
      {worker.problem && <p class="note bad sentence">{worker.problem}</p>}
      <dl class="spec">
        <Fact title="Heartbeat">
          <Ago time={worker.last_heartbeat_at} />
        </Fact>
        <Fact title="Machine">
          {worker.hostname} · {plural(worker.cpus, 'CPU')} · {Math.round(worker.ram_gb)} GiB RAM ·{' '}
          {Math.round(worker.disk_free_gb)} GiB disk free{worker.sandbox === 'none' && ' · no sandbox'}
        </Fact>
        <Fact title="Labels">
          {Object.entries(worker.labels)
            .map((label) => label.join('='))
            .join(' · ')}
        </Fact>
        <Fact title="Jobs">
          <span class="links">
            {worker.jobs.map((id) => (
              <a key={id} href={jobLink(id)}>
                {id}
              </a>
            ))}
            <span class="muted">
              {worker.jobs.length} of {plural(worker.slots, 'slot')}
              {worker.require_approval && ' · each job needs approval'}
            </span>
          </span>
        </Fact>
      </dl>
      {worker.gpus.length > 0 && (
        <ul class="gpus" aria-label="GPUs">
          {worker.gpus.map((gpu) => (
            <GpuRow key={gpu.index} gpu={gpu} jobId={worker.gpu_jobs[gpu.index]} />
          ))}
        </ul>
      )}
    </Card>
  );
}
