import type { JSX } from 'preact';
import type { Worker } from '../../../../shared/contracts/worker.js';
import { usePolled } from '../api/polling.js';
import { useTitle } from '../navigation.js';
import { Request } from './request.js';

/** A job as the owner of its node sees it: what it runs, but not its log or output. */
export function NodeJobPage({ id }: { id: string }): JSX.Element {
  const workers = usePolled<{ workers: Worker[] }>('workers', 1500).value?.workers;
  useTitle(id);
  return (
    <>
      <div class="heading">
        <h1>{id}</h1>
      </div>
      <Request
        id={id}
        review={workers?.some((worker) => worker.require_approval && worker.jobs.includes(id)) ?? false}
      />
    </>
  );
}
