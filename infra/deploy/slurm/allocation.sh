# shellcheck shell=bash
# What runs in an allocation: one worker, whose exit ends it. start.sh puts the variables in front.

eval "$NODE_SETUP" || { echo 'NODE_SETUP failed, so no worker is started.' >&2 && exit 1; }
read -rd '' -a flags <<<"$WORKER_FLAGS"

# Slurm before 23.02 does not set the variable. Unix seconds have no time zone, and no limit gives no number.
end=${SLURM_JOB_END_TIME:-$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$SLURM_JOB_ID" --format=%e)}
if [[ $end =~ ^[0-9]+$ ]]; then
  flags=(--deadline "$end" "${flags[@]}")
else
  echo "Slurm names no end for this allocation (${end:-no answer}), so the worker has no deadline."
fi

# After scancel or a pre-emption, SIGKILL follows SIGTERM by KillWait seconds.
kill_wait=$(scontrol show config | awk '$1 == "KillWait" { print $3 }')
if ((kill_wait > 1)); then
  export BATON_DRAIN_SECONDS=${BATON_DRAIN_SECONDS:-$((kill_wait * 5 / 6))}
fi

# Without this variable, the worker would offer all the GPUs that it can see, which may be other people's.
export CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES-}

folder=$(mktemp -d "${SLURM_TMPDIR:-${TMPDIR:-/tmp}}/baton-$SLURM_JOB_ID.XXXXXX") || exit
clean_up() {
  # The head cancels the allocation as soon as its worker has left.
  trap '' TERM
  # Output that never reached the store: what the worker set aside, and what it had marked when it was killed.
  local rescued=~/baton-slurm/$BATON_WORKER_ID.kept path
  for path in "$folder"/work/kept/* "$folder"/work/runs/*/attempts/*/unstored; do
    [[ -e $path ]] || continue
    echo "Moving output that was not stored to $rescued. What cannot be moved stays in $folder."
    mkdir -p "$rescued" && mv "${path%/unstored}" "$rescued/" || return
  done
  chmod -R u+rwX "$folder"
  rm -rf "$folder"
}
trap clean_up EXIT

printf 'header = "Authorization: Bearer %s"\n' "$BATON_TOKEN" |
  curl --config - --fail --silent --show-error --retry 5 --retry-connrefused \
    --output "$folder/install.sh" "$BATON_JOIN_URL/install.sh" || exit

export BATON_JOIN_URL BATON_TOKEN BATON_WORKER_ID
sh "$folder/install.sh" --work-dir "$folder/work" "${flags[@]}" &
worker=$!

# Most sites signal this script alone, and kill the rest as soon as it exits. A signal also ends a `wait`.
trap 'kill -TERM "$worker" 2>/dev/null' TERM
while kill -0 "$worker" 2>/dev/null; do wait "$worker"; done
wait "$worker"
