import type { JobRequest } from '../../shared/contracts/job-request.js';
import type { Api } from './api.js';
import type { Gate } from './scripts.js';

/** Saves so many bytes at its start, and other ones on SIGTERM, once the gate is open. */
export function largeSaver(bytes: number, gate?: Gate): JobRequest {
  return {
    training_script: `
import os, signal, sys, time
def save(word):
    with open(os.environ["OUTPUT_DIR"] + "/model.pt", "wb") as file: file.write(word.ljust(${bytes}))
def on_sigterm(*_):
    print("saving")
    ${gate?.wait ?? 'pass'}
    save(b"late")
    sys.exit(0)
signal.signal(signal.SIGTERM, on_sigterm)
save(b"early")
while True: time.sleep(1)
`,
  };
}

/** Which of its saves the job's latest checkpoint holds. */
export async function storedSaveOf(api: Api, id: string): Promise<string> {
  return String((await api.artifact(id))['model.pt']).trim();
}
