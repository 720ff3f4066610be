# Run as `sh check.sh RELEASE`. Prints why the release cannot be put in force, or nothing.
release=$1

stop() {
    printf 'colltune: nothing was set, since %s\n' "$1"
    exit 0
}

readable() {
    for name; do
        [ -r "$release/$name" ] || stop "$release/$name is missing"
    done
}

preloadable() {
    case $release in
        *[:\;]* | *\$LIB* | *\$ORIGIN* | *\$PLATFORM* | *\$\{*)
            stop "the dynamic loader would split or expand the path $release; move the folder"
            ;;
    esac
}

# In a Slurm job of several nodes, and outside its ranks. The highest step ids are no ranks either.
readable_on_every_node() {
    nodes=${SLURM_JOB_NUM_NODES:-1}
    if [ "$nodes" = 1 ] || [ "${COLLTUNE_CHECK_NODES:-}" = 0 ] ||
        [ "${SLURM_STEP_ID:-4294967290}" -lt 4294967280 ]; then
        return
    fi
    # shellcheck disable=SC2016
    node=$(SLURM_OVERLAP=1 timeout 30 srun --nodes="$nodes" --ntasks="$nodes" --ntasks-per-node=1 \
        --mpi=none --job-name=colltune --output=all --chdir=/ /bin/sh -c \
        'for name; do [ -r "$0/$name" ] || echo "lacking ${SLURMD_NODENAME:-}"; done' \
        "$release" "$@" </dev/null 2>/dev/null | sed -n 's/.*lacking //p' | head -n 1)
    [ -z "$node" ] || stop "the node $node cannot read $release"
}

# The variable $1 must name no other table than a copy of the file $2, or another release of it.
names_no_other_table() {
    value=$(printenv "$1") || return 0
    case $value in
        '' | "${release%/*}"/*/"$2") return ;;
    esac
    if cmp -s "$value" "$release/$2"; then
        return
    elif [ "${COLLTUNE_UNPIN:-}" = 1 ]; then
        printf 'colltune: %s\n' "the table replaces $1=$value" >&2
    else
        stop "the table would replace $1=$value; unset that, or set COLLTUNE_UNPIN=1"
    fi
}
