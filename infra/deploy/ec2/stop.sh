#!/usr/bin/env bash
# Terminates a worker's instance. It is no error if there is none.
set -euo pipefail

instances=$(aws ec2 describe-instances \
  --filters "Name=tag:baton-worker,Values=${BATON_WORKER_ID:?}" \
  Name=instance-state-name,Values=pending,running,stopping,stopped \
  --query 'Reservations[].Instances[].InstanceId' --output text)

# shellcheck disable=SC2086
[[ -z $instances ]] || aws ec2 terminate-instances --instance-ids $instances --output text
