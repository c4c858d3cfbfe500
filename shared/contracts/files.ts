import { z } from 'zod';

export const OutputFile = z.object({
  path: z.string().describe('A byte that is not UTF-8 is a lone surrogate, U+DC80 to U+DCFF'),
  size: z.int(),
  sha256: z.string(),
  modified_at: z.iso.datetime(),
  link: z.string().describe('For a symbolic link, the path of the file that it leads to').optional(),
});
export type OutputFile = z.infer<typeof OutputFile>;

export const FileList = z.object({
  checkpoint: z.string().describe('The id of the checkpoint that was listed'),
  files: z.array(OutputFile),
  total: z.int().describe('How many files match, on all pages'),
  total_bytes: z.int(),
  next_cursor: z.string().nullable(),
});
export type FileList = z.infer<typeof FileList>;
