#!/usr/bin/env bash
# Prints the worker id of each of the pool's instances that is not terminated, or on its way there.
set -euo pipefail

aws ec2 describe-instances \
  --filters "Name=tag:baton-pool,Values=${BATON_POOL:?}" \
  Name=instance-state-name,Values=pending,running,stopping,stopped \
  --query "Reservations[].Instances[].Tags[?Key=='baton-worker'][].[Value]" --output text
