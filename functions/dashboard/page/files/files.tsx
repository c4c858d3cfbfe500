import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { percentEncoded } from '../../../../shared/contracts/file-urls.js';
import type { FileList, OutputFile } from '../../../../shared/contracts/files.js';
import type { Job, ListedCheckpoint } from '../../../../shared/contracts/job.js';
import { revealedName } from '../../../../shared/runtime/revealed.js';
import { formatBytes, plural } from '../../../../shared/runtime/units.js';
import { usePolled } from '../api/polling.js';
import { Card } from '../parts/layout.js';
import { withQuery } from '../parts/navigation.js';
import { SearchBox } from '../parts/search-box.js';

const PAGE_SIZE = 100;

interface Choice {
  /** Empty for the latest, whichever that is by the time of a download. */
  checkpoint: string;
  glob: string;
  /** Of the pages after the first, up to the one shown. */
  cursors: string[];
}

/** A byte that is not UTF-8 comes as a lone surrogate, which would show as the same box for every byte. */
function shownPath(path: string): string {
  return revealedName(path).replace(/[\udc80-\udcff]/gu, (byte) => percentEncoded(byte).replace('%', '\\x'));
}

function FileRow({ file: { path, size, link }, href }: { file: OutputFile; href: string }): JSX.Element {
  return (
    <li>
      <code>
        <a href={href} download>
          {shownPath(path)}
        </a>
        {link !== undefined && <span class="muted"> links to {shownPath(link)}</span>}
      </code>
      <small class="number muted">{formatBytes(size)}</small>
    </li>
  );
}

function countOf({ files, total, total_bytes }: FileList, pagesBefore: number): string {
  const first = pagesBefore * PAGE_SIZE + 1;
  const part = files.length < total ? `${first} to ${first + files.length - 1} of ` : '';
  return `${part}${plural(total, 'file')} · ${formatBytes(total_bytes)}`;
}

export function Files({ job, checkpoints }: { job: Job; checkpoints: ListedCheckpoint[] }): JSX.Element {
  const [{ checkpoint, glob, cursors }, setChoice] = useState<Choice>({
    checkpoint: '',
    glob: '',
    cursors: [],
  });
  const choose = (change: Partial<Choice>): void => setChoice((old) => ({ ...old, cursors: [], ...change }));
  const path = `jobs/${job.job_id}`;
  const {
    value: list,
    refusal,
    stale,
  } = usePolled<FileList>(
    withQuery(`${path}/files`, { checkpoint, glob, cursor: cursors.at(-1), limit: String(PAGE_SIZE) }),
    undefined,
    String([job.checkpoint?.id, ...checkpoints.map(({ id }) => id)]),
  );
  // A cursor stays on its checkpoint, so later pages may list one that is no longer the latest.
  const listed = cursors.length > 0 ? list?.checkpoint : checkpoint;
  const ids = [...new Set([...checkpoints.map(({ id }) => id), checkpoint])].filter(Boolean);
  const next = stale ? undefined : list?.next_cursor;
  const tools = (
    <span class="buttons">
      {(ids.length > 1 || checkpoint) && (
        <select
          aria-label="Checkpoint"
          value={checkpoint}
          onChange={({ currentTarget }) => choose({ checkpoint: currentTarget.value })}
        >
          <option value="">Latest checkpoint</option>
          {ids.map((id) => (
            <option key={id}>{id}</option>
          ))}
        </select>
      )}
      <SearchBox
        text={glob}
        label="Filter files by a glob"
        placeholder="Glob, such as *.json"
        onSearch={(text) => choose({ glob: text })}
      />
    </span>
  );
  return (
    <Card title="Files" tools={tools}>
      {refusal && <p class="padded bad toned">{refusal}</p>}
      {list?.total === 0 && (
        <p class="padded muted">
          {glob ? 'No file matches. For a part of a name, put * around it.' : 'This checkpoint has no files.'}
        </p>
      )}
      <ul key={cursors.length} class="files" aria-busy={stale}>
        {list?.files.map((file) => (
          <FileRow
            key={file.path}
            file={file}
            href={withQuery(`${path}/files/${percentEncoded(file.path)}`, { checkpoint: listed })}
          />
        ))}
      </ul>
      {(cursors.length > 0 || Boolean(list?.total)) && (
        <footer>
          <span class="muted">{list && !stale && countOf(list, cursors.length)}</span>
          <span class="buttons">
            {cursors.length > 0 && (
              <button type="button" onClick={() => choose({ cursors: cursors.slice(0, -1) })}>
                Previous files
              </button>
            )}
            {next && (
              <button type="button" onClick={() => choose({ cursors: [...cursors, next] })}>
                Next files
              </button>
            )}
            {glob && list && (
              <a class="button" href={withQuery(`${path}/artifact`, { checkpoint: listed, glob })} download>
                Download all that match
              </a>
            )}
          </span>
        </footer>
      )}
    </Card>
  );
}
