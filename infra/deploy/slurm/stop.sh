#!/usr/bin/env bash
# Cancels a worker's allocation, pending or running. It is no error if there is none.
set -euo pipefail
. "$(dirname "$0")/with-slurm.sh"

cancel() { scancel --name="$1"; }

with_slurm cancel "${BATON_WORKER_ID:?}"
