import type { JSX } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import type { Run } from '../../../../shared/contracts/comparison.js';
import { type RunColumn, shownValue, valueAt } from '../../../../shared/contracts/run-columns.js';
import { numberIn } from '../../../../shared/runtime/values.js';
import { Badge, statusLabel } from '../parts/badge.js';
import { jobLink } from '../parts/navigation.js';
import { type Sort, sortBy, type Table, toggleTick } from './group-view.js';
import { type Marks, pointingAt } from './marks.js';

const KINDS = { settings: 'Settings', metrics: 'Metrics', results: 'Results' };

type StyledColumn = RunColumn & { classes: string };

function styled({ columns, runs, sortedColumn }: Table): StyledColumn[] {
  return columns.map((column, index) => {
    const isText = runs.some((run) => {
      const value = valueAt(run, column);
      return typeof value === 'boolean' || (typeof value === 'string' && numberIn(value) === undefined);
    });
    const classes = [
      isText ? 'text' : 'number',
      column.kind !== columns[index - 1]?.kind && 'first-of-kind',
      column === sortedColumn && 'sorted',
    ];
    return { ...column, classes: classes.filter(Boolean).join(' ') };
  });
}

function Heading(props: {
  label: string;
  title?: string;
  classes?: string;
  sort: Sort | undefined;
}): JSX.Element {
  const { label, title = label, classes, sort } = props;
  const order = sort?.descending ? 'descending' : 'ascending';
  return (
    <th scope="col" class={classes} aria-sort={sort?.by === label ? order : undefined}>
      <button type="button" onClick={() => sortBy(label, sort)}>
        {title.split(/(?<=[./])/).flatMap((part, index) => [index > 0 && <wbr key={index} />, part])}
      </button>
    </th>
  );
}

function Row({ run, columns, marks }: { run: Run; columns: StyledColumn[]; marks: Marks }): JSX.Element {
  const { job_id: id, name, state } = run;
  const [isPointed, setPointed] = useState(false);
  useEffect(() => marks.pointed.listen((spot) => setPointed(spot?.key === id)), [marks.pointed, id]);
  return (
    <tr class={isPointed ? 'pointed' : undefined} {...pointingAt(id, marks)}>
      <th scope="row" class="run">
        <div>
          <label>
            <input
              type="checkbox"
              aria-label={`Mark ${name ?? id}`}
              checked={marks.ticked.includes(id)}
              onChange={() => toggleTick(id)}
            />
            <i class="swatch" style={{ background: marks.colors.get(id) }} />
          </label>
          <a href={jobLink(id)} title={name ?? undefined}>
            {marks.names.get(id)?.short}
          </a>
        </div>
      </th>
      <td class="state" title={statusLabel(state)}>
        <Badge status={state} />
      </td>
      {columns.map((column) => (
        <td key={column.label} class={column.classes} title={String(valueAt(run, column) ?? '')}>
          {shownValue(run, column)}
        </td>
      ))}
    </tr>
  );
}

export function RunsTable({ table, marks }: { table: Table; marks: Marks }): JSX.Element {
  const columns = useMemo(() => styled(table), [table]);
  const kinds = Object.entries(KINDS)
    .map(([kind, title]) => ({ title, span: columns.filter((column) => column.kind === kind).length }))
    .filter(({ span }) => span > 0);
  return (
    <div class="runs" data-keeps-scroll>
      <table class="list">
        <thead>
          <tr class="kinds">
            <td class="run" />
            <td />
            {kinds.map(({ title, span }) => (
              <th key={title} scope="colgroup" colSpan={span} class="first-of-kind">
                {title}
              </th>
            ))}
          </tr>
          <tr>
            <Heading label="name" title="Run" classes="run" sort={table.sort} />
            <Heading label="state" title="State" classes="state" sort={table.sort} />
            {columns.map(({ label, classes }) => (
              <Heading key={label} label={label} classes={classes} sort={table.sort} />
            ))}
          </tr>
        </thead>
        <tbody>
          {table.runs.map((run) => (
            <Row key={run.job_id} run={run} columns={columns} marks={marks} />
          ))}
        </tbody>
      </table>
    </div>
  );
}
