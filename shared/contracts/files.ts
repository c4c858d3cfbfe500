import { z } from 'zod';

export const OutputFile = z.object({ path: z.string(), size: z.int() });
export type OutputFile = z.infer<typeof OutputFile>;

export const FileList = z.object({
  checkpoint: z.string().describe('The id of the checkpoint that was listed'),
  files: z.array(OutputFile),
  next_cursor: z.string().nullable(),
});
export type FileList = z.infer<typeof FileList>;
