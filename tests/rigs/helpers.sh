# shellcheck shell=bash
# Functions for the scenarios that the tests in this folder run inside a rig.

# record NAME COMMAND...: keeps COMMAND's outputs and status in NAME.out, NAME.err and NAME.status.
record() {
  local name=$1 status=0
  shift
  "$@" >"$name.out" 2>"$name.err" || status=$?
  echo "$status" >"$name.status"
}

# await TEST...: repeats TEST until it holds. The rig's deadline bounds the wait.
await() {
  until "$@"; do sleep 0.05; done
}

# measured PATTERN: has the run in ./run finished a measurement on hosts that match?
measured() {
  grep -qs -- "$1" run/timings.csv
}

# ended JOB: is the Slurm job over?
ended() {
  [[ -z $(squeue --noheader --job "$1") ]]
}

# job_status JOB: the state and exit code that Slurm recorded.
job_status() {
  scontrol show job "$1" | grep -oE '\b(JobState|ExitCode)=[^ ]*' | paste -s -d ' '
}
