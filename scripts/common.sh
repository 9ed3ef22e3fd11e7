# What the scripts that start processes share. They set `dir`, the folder of pid files and logs.
# shellcheck shell=bash disable=SC2154

die() { echo "${0##*/}: $*" >&2; exit 1; }

# A port below the ephemeral range that no socket uses.
free_port() {
  local port
  while port=$((20000 + RANDOM % 12000)); do
    grep -qs ":$(printf %04X "$port") " /proc/net/tcp /proc/net/tcp6 || break
  done
  echo "$port"
}

# Pids get reused: trust one only while its command line names our directory.
alive() { [[ -f $dir/$1.pid ]] && grep -qsaF "=$dir/" "/proc/$(<"$dir/$1.pid")/cmdline"; }

kube() { kubectl --kubeconfig="$dir/kubeconfig" --cache-dir="$dir/cache" --request-timeout=5s "$@"; }

# await NAME COMMAND...: retry COMMAND for as long as NAME runs, 120 s at most.
await() {
  local name=$1 deadline=$((SECONDS + 120))
  shift
  until sleep 0.3 && "$@" >/dev/null 2>&1; do
    if ! alive "$name" || ((SECONDS > deadline)); then
      tail -n 15 "$dir/$name.log" >&2
      die "$name did not come up; see $dir/$name.log"
    fi
  done
}
