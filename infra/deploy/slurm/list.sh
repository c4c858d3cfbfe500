#!/usr/bin/env bash
# Prints the name of each of the user's jobs that has not ended. Baton picks out its own.
set -euo pipefail
. "$(dirname "$0")/with-slurm.sh"

# --all takes in hidden partitions.
names() { squeue --me --all --noheader --format=%j; }

with_slurm names
