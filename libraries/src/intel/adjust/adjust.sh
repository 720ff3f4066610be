# Source this with the job's size, `. FILE 16`, or inside a Slurm job. A value that is already
# set is kept. Each line at the end gives the first and last job size for its value.
# Sourced without an argument, a file sees those of the job script. Only bash can tell that case,
# so elsewhere Slurm's count comes first.
colltune_procs=${SLURM_NTASKS:-${1:-}}
if [ -n "${BASH_VERSION:-}" ]; then
    # shellcheck disable=SC2128
    [ "${BASH_ARGV:-}" = "${BASH_SOURCE:-}" ] && colltune_procs='' || colltune_procs=${1:-}
elif [ -z "${ZSH_VERSION:-}" ]; then
    colltune_procs=
fi
case $colltune_procs in
    '' | *[!0-9]*) colltune_procs=${SLURM_NTASKS:-} ;;
esac
case $colltune_procs in
    '' | *[!0-9]*)
        echo "colltune: nothing was set, since Intel MPI needs the job's size; pass it as an argument, or set SLURM_NTASKS" >&2
        colltune_procs=0
        ;;
esac
colltune_adjust() {
    if [ "$colltune_procs" -lt "$1" ] || [ "$colltune_procs" -gt "$2" ]; then
        return 0
    fi
    colltune_pinned=$(printenv "${3%%=*}" || true)
    if [ -z "$colltune_pinned" ]; then
        export "${3?}"
    elif [ "$colltune_pinned" != "${3#*=}" ]; then
        printf 'colltune: %s\n' "${3%%=*} is pinned to $colltune_pinned and stays so; unset it to use the table" >&2
    fi
}
