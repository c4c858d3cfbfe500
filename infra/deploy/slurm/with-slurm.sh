# shellcheck shell=bash

# with_slurm FUNCTION [ARGUMENT...] runs that function where Slurm's commands are: here, or in SUBMIT_SHELL.
# All of it goes through the shell's input, so no argument shows in a list of processes.
with_slurm() {
  local shell
  read -ra shell <<<"${SUBMIT_SHELL:-bash}"
  {
    # The user's own defaults for squeue and scancel are filters, and would hide allocations.
    # shellcheck disable=SC2016
    echo 'unset "${!SQUEUE_@}" "${!SCANCEL_@}"; set -e'
    declare -f "$1"
    printf '%q ' "$@"
    echo
  } | "${shell[@]}"
}
