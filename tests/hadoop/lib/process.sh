# Daemons as processes. D/pids/NAME holds a pid and its start time, so a reused pid is never signalled.
# shellcheck shell=bash disable=SC2154 # `cluster` sets the shared variables.

readonly AWAIT_SECONDS=180

# Sets `pid` and `state` if the daemon is alive.
is_running() {
    local started fields
    { read -r pid started <"$dir/pids/$1" && read -ra fields <"/proc/$pid/stat"; } 2>/dev/null || return 1
    state=${fields[2]}
    # A process holds its ports and locks until its last thread has gone.
    [[ ${fields[21]} == "$started" && ($state != Z || ${fields[19]} -gt 1) ]]
}

# launch NAME COMMAND...
launch() {
    local name=$1 log=$dir/logs/$1.log seconds=$((deadline - EPOCHSECONDS))
    shift
    ((seconds > 0)) || die "the cluster's lifetime is over: start it again"
    # Readiness is read from the log, which must therefore hold this run alone.
    if [[ -f $log ]]; then cat "$log" >>"$dir/logs/$name.earlier.log"; fi
    : >"$log"
    rm -f "$dir/pids/$name"
    (
        cd "$dir" || exit
        # A caller that reads one of its pipes to the end would otherwise wait for the daemon.
        for fd in /proc/self/fd/*; do
            fd=${fd##*/}
            if ((fd > 2)); then exec {fd}>&-; fi
        done
        # SIGKILL, because a frozen daemon must end too.
        # shellcheck disable=SC2016 # The inner shell expands these, then becomes the daemon.
        exec setsid --fork timeout --signal KILL "$seconds" \
            bash -c 'read -ra stat </proc/$$/stat && echo "$$ ${stat[21]}" >"$0" && exec "$@"' "pids/$name" "$@"
    ) </dev/null >>"$log" 2>&1
    for _ in {1..500}; do
        if [[ -s $dir/pids/$name ]]; then return; fi
        sleep 0.02
    done
    fail "$name" "could not be launched"
}

send_signal() {
    is_running "$2" || die "$2 is not running"
    kill -s "$1" "$pid"
}

end_process() {
    if is_running "$1"; then kill -s KILL "$pid" 2>/dev/null || true; fi
    while is_running "$1"; do sleep 0.02; done
    rm -f "$dir/pids/$1"
}

has_logged() { grep -qE "$2" "$dir/logs/$1.log"; }

# await NAME GOAL CHECK...
await() {
    local name=$1 goal=$2 limit=$((SECONDS + AWAIT_SECONDS))
    shift 2
    until "$@"; do
        is_running "$name" || fail "$name" "ended before it could $goal"
        ((SECONDS < limit)) || fail "$name" "did not $goal within $AWAIT_SECONDS s"
        sleep 0.1
    done
}

fail() {
    tail -n 30 "$dir/logs/$1.log" >&2
    die "$1 $2; see $dir/logs/$1.log"
}
