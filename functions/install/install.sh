#!/bin/sh
# Installs the head's own Baton for this user, and starts a worker. It needs curl and Python 3.8 or later.
#
#   BATON_JOIN_URL=URL BATON_TOKEN=TOKEN sh install.sh [FLAGS OF "baton worker"]
#   BATON_JOIN_URL=URL BATON_TOKEN=TOKEN sh install.sh --install-only
#
# It installs into BATON_INSTALL_DIR, or else baton-install in XDG_DATA_HOME or ~/.local/share.
set -eu

# The head fills these in: what it offers, with the hashes; and installer.py.
head=''
installer=''

fail() {
  echo "baton: $1" >&2
  exit 1
}

main() {
  command -v curl >/dev/null || fail 'curl is not on PATH. Install it.'
  python=${BATON_PYTHON:-python3}
  "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 8))' ||
    fail "Baton needs Python 3.8 or later, and $python is not that. Install it, or name one in BATON_PYTHON."

  mode='join'
  for flag do
    if [ "$flag" = --install-only ]; then mode='install'; fi
  done
  if [ $mode = install ] && [ $# -gt 1 ]; then fail '--install-only starts no worker, so it takes no other flag.'; fi

  # Through a pipe, since a here-document may need a writable /tmp.
  baton=$(printf '%s' "$installer" | "$python" -I - "$head" $mode)
  if [ $mode = install ]; then
    printf '%s\n' "$baton"
  else
    eval "exec $baton worker \"\$@\""
  fi
}

# In braces, so that a download that was cut anywhere starts nothing.
{ main "$@"; }
