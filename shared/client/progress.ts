export interface Progress {
  step: 'packing' | 'hashing' | 'uploading' | 'downloading';
  bytes: number;
  /** Null when the size is not known in advance. */
  total: number | null;
}

export interface TransferOptions {
  onProgress?: ((progress: Progress) => void) | undefined;
}

/** The same chunks, with progress reported as they pass. */
export async function* counted(
  chunks: AsyncIterable<Buffer>,
  { step, total }: Omit<Progress, 'bytes'>,
  { onProgress }: TransferOptions,
): AsyncGenerator<Buffer> {
  let bytes = 0;
  for await (const chunk of chunks) {
    bytes += chunk.length;
    onProgress?.({ step, bytes, total });
    yield chunk;
  }
}
