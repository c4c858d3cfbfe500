import type { JSX } from 'preact';
import type { Gpu, JobActivity, Worker } from '../../../../shared/contracts/worker.js';
import {
  describeLabels,
  isUnavailable,
  partOf,
  shownState,
} from '../../../../shared/contracts/worker-words.js';
import { plural } from '../../../../shared/runtime/units.js';
import { Badge } from '../parts/badge.js';
import { Ago, Card, Fact } from '../parts/layout.js';
import { jobLink } from '../parts/navigation.js';
import { WorkerCommands } from './worker-commands.js';

function JobRow({ id, activity }: { id: string; activity: JobActivity | undefined }): JSX.Element {
  const part = activity && partOf(activity);
  return (
    <li class="links">
      <a href={jobLink(id)}>{id}</a>
      {part && <span>{part}</span>}
      {activity?.last_output_at && (
        <span class="muted">
          last output <Ago time={activity.last_output_at} />
        </span>
      )}
      {activity?.silent && <Badge status="silent" />}
    </li>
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

interface Props {
  worker: Worker;
  /** Of its jobs. */
  activity: JobActivity[];
  canCommand: boolean;
}

export function WorkerCard({ worker, activity, canCommand }: Props): JSX.Element {
  const tools = (
    <>
      <Badge status={shownState(worker)} />
      {canCommand && worker.state !== 'draining' && <WorkerCommands worker={worker} activity={activity} />}
    </>
  );
  return (
    <Card title={worker.worker_id} tools={tools}>
      {worker.problem && (
        <p class={`note sentence ${isUnavailable(worker) ? '' : 'bad'}`}>{worker.problem}</p>
      )}
      <dl class="spec">
        <Fact title="Heartbeat">
          <Ago time={worker.last_heartbeat_at} />
        </Fact>
        <Fact title="Pool">{worker.pool}</Fact>
        <Fact title="Machine">
          {worker.hostname} · {plural(worker.cpus, 'CPU')} · {Math.round(worker.ram_gb)} GiB RAM ·{' '}
          {Math.round(worker.disk_free_gb)} GiB disk free{worker.sandbox === 'none' && ' · no sandbox'}
        </Fact>
        <Fact title="Address">{worker.address}</Fact>
        <Fact title="Labels">{describeLabels(worker.labels).join(' · ')}</Fact>
        <Fact title="Jobs">
          <span class="muted">
            {worker.jobs.length} of {plural(worker.slots, 'slot')}
            {worker.require_approval && ' · each job needs approval'}
          </span>
          <ul class="worker-jobs">
            {worker.jobs.map((id) => (
              <JobRow key={id} id={id} activity={activity.find(({ job_id }) => job_id === id)} />
            ))}
          </ul>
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
