#!/usr/bin/env bash
# Submits one allocation, named after its worker. The arguments are flags of sbatch.
set -euo pipefail
cd "$(dirname "$0")"
. ./with-slurm.sh
: "${BATON_JOIN_URL:?}" "${BATON_TOKEN:?}" "${BATON_WORKER_ID:?}"

# Slurm shows a job's command line to everyone, and its script only to the owner and the administrators.
batch_script() {
  echo '#!/bin/bash'
  for name in BATON_JOIN_URL BATON_TOKEN BATON_WORKER_ID NODE_SETUP WORKER_FLAGS; do
    printf '%s=%q\n' "$name" "${!name-}"
  done
  cat allocation.sh
}

submit() {
  local script=$1 name=$2 logs=~/baton-slurm
  shift 2
  [[ -d $logs ]] || mkdir -m 700 "$logs" || [[ -d $logs ]]
  find "$logs/" -maxdepth 1 -name '*.log' -mtime +30 -delete || true
  # sbatch passes its environment on, and these are not true of the node.
  unset BATON_TOKEN TMPDIR CUDA_VISIBLE_DEVICES SLURM_TMPDIR "${!SLURM_JOB_@}" "${!SLURM_MEM_@}"
  # A requeued allocation could not join, since its token works once.
  printf '%s\n' "$script" | sbatch --chdir="$logs" --output=%x.log "$@" \
    --job-name="$name" --nodes=1 --ntasks=1 --export=ALL --no-requeue
  # Baton shows this if the worker never joins.
  echo "Its log is ~/baton-slurm/$name.log"
}

with_slurm submit "$(batch_script)" "$BATON_WORKER_ID" "$@"
