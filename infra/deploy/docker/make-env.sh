#!/bin/sh
# Writes the secrets of compose.yaml to a private .env beside it. An existing one is left alone.
set -eu
cd "$(dirname "$0")"
if [ -e .env ]; then exit 0; fi
umask 077

random_hex() { od -An -v -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }

cat > .env <<END
BATON_ADMIN_TOKEN=$(random_hex 24)
REDIS_PASSWORD=$(random_hex 24)
S3_ACCESS_KEY=GK$(random_hex 12)
S3_SECRET_KEY=$(random_hex 32)
S3_RPC_SECRET=$(random_hex 32)
END
