import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { FilePreview, ProjectFile, ProjectListing } from '../../../../shared/contracts/review.js';
import { revealed, revealedName } from '../../../../shared/runtime/revealed.js';
import { formatBytes, plural } from '../../../../shared/runtime/units.js';
import { usePolled } from '../api/polling.js';
import { withQuery } from '../parts/navigation.js';

const FILES_PER_PAGE = '500';

function Content({ preview: { text, size, truncated } }: { preview: FilePreview }): JSX.Element {
  if (text === null) return <p class="muted padded">This is a binary file of {formatBytes(size)}.</p>;
  if (size === 0) return <p class="muted padded">This file is empty.</p>;
  return (
    <>
      {truncated && (
        <p class="note warn">
          This is only the start of its {formatBytes(size)}. Download it to read the rest.
        </p>
      )}
      <pre>{revealed(text)}</pre>
    </>
  );
}

function FileView({ jobId, path }: { jobId: string; path: string }): JSX.Element {
  const { value, refusal } = usePolled<FilePreview>(withQuery(`jobs/${jobId}/project/preview`, { path }));
  return (
    <section class="file" aria-label="File">
      <header>
        <code>{revealedName(path)}</code>
        <a href={withQuery(`jobs/${jobId}/project/file`, { path })} download>
          Download
        </a>
      </header>
      {value ? <Content preview={value} /> : <p class="muted padded">{refusal ?? 'Loading…'}</p>}
    </section>
  );
}

function FileRow(props: { file: ProjectFile; chosen: boolean; onChoose(): void }): JSX.Element {
  const { path, size, link, executable } = props.file;
  if (link !== null) {
    return (
      <li>
        <code>
          {revealedName(path)} <span class="muted">links to</span> {revealedName(link)}
        </code>
      </li>
    );
  }
  return (
    <li>
      <button type="button" aria-pressed={props.chosen} onClick={props.onChoose}>
        <code>{revealedName(path)}</code>
        <small class="number muted">
          {executable && 'executable · '}
          {formatBytes(size)}
        </small>
      </button>
    </li>
  );
}

/** The files of a job's project, and one of them beside the list. It opens with a file that the command names. */
export function ProjectFiles({ jobId, command }: { jobId: string; command: string[] }): JSX.Element {
  const [q, setQ] = useState('');
  const [cursors, setCursors] = useState<string[]>([]);
  const [chosen, choose] = useState<string>();
  const { value: listing, refusal } = usePolled<ProjectListing>(
    withQuery(`jobs/${jobId}/project`, { q, cursor: cursors.at(-1), limit: FILES_PER_PAGE }),
  );
  if (refusal && !q) return <p class="note bad">{refusal}</p>;
  const { files = [], next_cursor } = listing ?? {};
  const shown = chosen ?? files.find(({ path, link }) => link === null && command.includes(path))?.path;
  return (
    <div class="project">
      <div class="listing">
        <header>
          <input
            type="search"
            aria-label="Filter files"
            placeholder="Filter files"
            onInput={({ currentTarget }) => {
              choose(shown);
              setQ(currentTarget.value);
              setCursors([]);
            }}
          />
          <span class="number muted">
            {listing ? plural(listing.total, 'file') : (refusal ?? 'Loading…')}
          </span>
        </header>
        <ul aria-label="Files">
          {files.map((file) => (
            <FileRow
              key={file.path}
              file={file}
              chosen={file.path === shown}
              onChoose={() => choose(file.path)}
            />
          ))}
        </ul>
        <span class="buttons">
          {cursors.length > 0 && (
            <button type="button" onClick={() => setCursors(cursors.slice(0, -1))}>
              Previous files
            </button>
          )}
          {next_cursor && (
            <button type="button" onClick={() => setCursors([...new Set([...cursors, next_cursor])])}>
              Next files
            </button>
          )}
        </span>
      </div>
      {shown ? (
        <FileView key={shown} jobId={jobId} path={shown} />
      ) : (
        <p class="file muted padded">Choose a file to read it.</p>
      )}
    </div>
  );
}
