import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { QUICK_PYTHON } from './python.js';

/** Archives are made by Python, so that tests do not read back what the same library wrote. */
function made(code: string, input: unknown): Buffer {
  const program = `import io, json, sys, tarfile, zipfile\ngiven = json.load(sys.stdin)\nout = io.BytesIO()\n${code}\nsys.stdout.buffer.write(out.getvalue())`;
  return execFileSync(QUICK_PYTHON, ['-S', '-c', program], {
    input: JSON.stringify(input),
    maxBuffer: 2 ** 28,
  });
}

/** Text is one byte a character. */
type Entry = string | { text?: string; zeros?: number; mode?: number; link?: string; hardLink?: string };
const ENTRIES = `
def entries():
    for name, entry in given["entries"].items():
        entry = {"text": entry} if isinstance(entry, str) else entry
        yield name, entry, entry.get("text", "").encode("latin1") + bytes(entry.get("zeros", 0))
`;

export function zipOf(
  entries: Record<string, Entry>,
  { stored = false, comment = '', zip64 = false } = {},
): Buffer {
  const code = `${ENTRIES}
if given["zip64"]: zipfile.ZIP64_LIMIT = zipfile.ZIP_FILECOUNT_LIMIT = 0
with zipfile.ZipFile(out, "w") as archive:
    archive.comment = given["comment"].encode()
    for name, entry, data in entries():
        info = zipfile.ZipInfo(name)
        info.external_attr = (0o120777 if "link" in entry else entry.get("mode", 0)) << 16
        archive.writestr(info, entry.get("link", data), 0 if given["stored"] else 8)`;
  return made(code, { entries, stored, comment, zip64 });
}

export function tarOf(entries: Record<string, Entry>, compression: 'gz' | 'xz' | 'bz2' | '' = 'gz'): Buffer {
  const code = `${ENTRIES}
with tarfile.open(fileobj=out, mode="w:" + given["compression"]) as archive:
    for name, entry, data in entries():
        info = tarfile.TarInfo(name)
        info.size, info.mode = len(data), entry.get("mode", 0o644)
        if name.endswith("/"): info.type = tarfile.DIRTYPE
        if "link" in entry: info.type, info.linkname = tarfile.SYMTYPE, entry["link"]
        if "hardLink" in entry: info.type, info.linkname = tarfile.LNKTYPE, entry["hardLink"]
        archive.addfile(info, io.BytesIO(data))`;
  return made(code, { entries, compression });
}

/** What a program such as `zstd` makes of these bytes. */
export function pipedThrough([program = '', ...args]: string[], input: Buffer): Buffer {
  return execFileSync(program, args, { input, maxBuffer: 2 ** 28 });
}

/** Writes version 1.0 of a package with one module, and a command of the same name that calls its `main`. */
export function writeWheel(folder: string, name: string, source: string, requires?: string): void {
  const info = `${name}-1.0.dist-info`;
  const files = {
    [`${name}.py`]: source,
    [`${info}/METADATA`]: `Metadata-Version: 2.1\nName: ${name}\nVersion: 1.0\n${requires ? `Requires-Dist: ${requires}\n` : ''}`,
    [`${info}/WHEEL`]: 'Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: py3-none-any\n',
    [`${info}/entry_points.txt`]: `[console_scripts]\n${name} = ${name}:main\n`,
  };
  const record = [...Object.keys(files), `${info}/RECORD`].map((path) => `${path},,\n`).join('');
  mkdirSync(folder, { recursive: true });
  writeFileSync(
    join(folder, `${name}-1.0-py3-none-any.whl`),
    zipOf({ ...files, [`${info}/RECORD`]: record }),
  );
}
