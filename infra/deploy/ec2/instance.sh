# shellcheck shell=bash
# The user data, which cloud-init runs once as root: one worker, whose exit ends the instance.
# start.sh puts the variables in front.
set -euo pipefail
trap poweroff EXIT

# No worker could join after a reboot, since the token works once.
mkdir -p /var/lib/cloud/scripts/per-boot
printf '#!/bin/sh\npoweroff\n' >/var/lib/cloud/scripts/per-boot/baton-poweroff
chmod +x /var/lib/cloud/scripts/per-boot/baton-poweroff

id baton >/dev/null 2>&1 || useradd --system --user-group --create-home --home-dir /var/lib/baton-worker baton
install -d -m 755 /etc/baton
(umask 077 && printf '%s\n' "BATON_JOIN_URL=$BATON_JOIN_URL" "BATON_TOKEN=$BATON_TOKEN" \
  "BATON_WORKER_ID=$BATON_WORKER_ID" >/etc/baton/worker.env)

bash -c "$NODE_SETUP"
# CUDA makes /dev/nvidia-uvm at its first use, which a sandboxed job may not do.
nvidia-modprobe -u -c 0 2>/dev/null || true

printf 'header = "Authorization: Bearer %s"\n' "$BATON_TOKEN" |
  curl --config - --fail --silent --show-error --retry 5 --retry-connrefused --max-time 60 \
    --output /etc/baton/install.sh "$BATON_JOIN_URL/install.sh"
chmod 644 /etc/baton/install.sh

# As a service, the worker alone gets a shutdown's SIGTERM, while it still has the network.
read -rd '' -a flags <<<"$WORKER_FLAGS" || true
systemd-run --unit=baton-worker --wait --uid=baton \
  --property=EnvironmentFile=/etc/baton/worker.env \
  --property=After=network-online.target \
  --property=KillMode=mixed \
  --property=OOMPolicy=continue \
  --property=TasksMax=infinity \
  --property=LimitNOFILE=65536 \
  --property=LimitMEMLOCK=infinity \
  --property=StandardOutput=journal+console \
  /bin/sh /etc/baton/install.sh --notice aws --work-dir ~baton/work "${flags[@]}"
