# Functions for control-plane and local-cluster. Both set `dir`, the folder that holds pid files and logs.
# shellcheck shell=bash disable=SC2154

die() { echo "${0##*/}: $*" >&2; exit 1; }

# Prints an unused port below the ephemeral range.
free_port() {
  local port
  while port=$((20000 + RANDOM % 12000)); do
    grep -qs ":$(printf %04X "$port") " /proc/net/tcp /proc/net/tcp6 || break
  done
  echo "$port"
}

# alive NAME: whether the process in NAME.pid runs. Pids are reused, so its command line must name our folder.
alive() { [[ -f $dir/$1.pid ]] && grep -qsaF "=$dir/" "/proc/$(<"$dir/$1.pid")/cmdline"; }

kube() { kubectl --kubeconfig="$dir/kubeconfig" --cache-dir="$dir/cache" --request-timeout=5s "$@"; }

# wait_for NAME COMMAND...: retry COMMAND until it succeeds. Fails if NAME exits, or after 120 s.
wait_for() {
  local name=$1 deadline=$((SECONDS + 120))
  shift
  until sleep 0.2 && "$@" >/dev/null 2>&1; do
    if ! alive "$name" || ((SECONDS > deadline)); then
      tail -n 15 "$dir/$name.log" >&2
      die "$name did not come up; see $dir/$name.log"
    fi
  done
}
