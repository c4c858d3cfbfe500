#!/usr/bin/env bash
# Launches one spot instance, tagged with its worker's id. The arguments are flags of `aws ec2 run-instances`.
set -euo pipefail
cd "$(dirname "$0")"
: "${BATON_POOL:?}" "${BATON_JOIN_URL:?}" "${BATON_TOKEN:?}" "${BATON_WORKER_ID:?}"

user_data() {
  echo '#!/bin/bash'
  for name in BATON_JOIN_URL BATON_TOKEN BATON_WORKER_ID NODE_SETUP WORKER_FLAGS; do
    printf '%s=%q\n' "$name" "${!name-}"
  done
  cat instance.sh
}

tags="{Key=Name,Value=$BATON_WORKER_ID},{Key=baton-worker,Value=$BATON_WORKER_ID},{Key=baton-pool,Value=$BATON_POOL}"

# The user data holds the token, so it goes through a pipe. With the client token, a retry starts no second instance.
# Of a flag that is given twice the last counts, so the arguments can replace the first one here and no other.
user_data | aws ec2 run-instances \
  --instance-market-options 'MarketType=spot,SpotOptions={SpotInstanceType=one-time,InstanceInterruptionBehavior=terminate}' \
  "$@" \
  --count 1 \
  --client-token "$BATON_WORKER_ID" \
  --instance-initiated-shutdown-behavior terminate \
  --metadata-options HttpEndpoint=enabled,HttpTokens=required \
  --tag-specifications "ResourceType=instance,Tags=[$tags${EXTRA_TAGS:+,$EXTRA_TAGS}]" \
  --user-data file:///dev/stdin \
  --query 'Instances[].InstanceId' --output text
