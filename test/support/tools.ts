import { findTool } from '../../infra/local/tools/find-tool.js';
import type { Tool } from '../../infra/local/tools/tool.js';
import { loadSettings } from '../../shared/config/settings.js';
import { messageOf } from '../../shared/runtime/errors.js';

export const MINIO: Tool = {
  title: 'MinIO',
  programs: ['minio'],
  condaPackage: 'minio-server',
  brewPackage: 'minio',
};

/** The path of a tool, installed if need be. Throws if it cannot be had. */
export function toolPath(tool: Tool): Promise<string> {
  return findTool(tool, { toolsDir: loadSettings().toolsDir, announce: console.warn });
}

/** For `describe.skipIf(!(await canHave(MINIO)))`. A skip is announced, and under CI it is a failure. */
export async function canHave(tool: Tool): Promise<boolean> {
  try {
    await toolPath(tool);
    return true;
  } catch (error) {
    if (process.env.CI) throw error;
    const rule = '!'.repeat(78);
    process.stderr.write(
      `\n${rule}\nSKIPPING the tests that need ${tool.title}.\n${messageOf(error)}\n${rule}\n`,
    );
    return false;
  }
}
