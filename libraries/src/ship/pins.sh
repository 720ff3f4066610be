# Looks for tuning that the site or the job has pinned, since it may work around a bug.
# Run as `sh pins.sh FOLDER`. What stops the table goes to standard output, the rest to
# standard error.
folder=$1

# The value of a variable, from the environment or else from the library's own files.
value_of() {
    printenv "$1" && return
    case $1 in
        OMPI_MCA_*)
            prefix=$(command -v mpirun)
            prefix=${prefix%/bin/*}
            site=$prefix/etc/openmpi-mca-params.conf
            [ -e "$site" ] || site=/etc/openmpi/openmpi-mca-params.conf
            set -- "${1#OMPI_MCA_}" "$site" "${HOME:-}/.openmpi/mca-params.conf"
            ;;
        MPIR_CVAR_*)
            printenv "MPICH_${1#MPIR_CVAR_}" || printenv "MVP_${1#MPIR_CVAR_}" && return
            set -- "$1" /etc/mpich.conf /dev/null
            ;;
        *) return ;;
    esac
    # Debian's site file has no final newline.
    { cat "$2"; echo; cat "$3"; } 2>/dev/null |
        sed -n "s/^[[:space:]]*$1[[:space:]]*=[[:space:]]*\(.*[^[:space:]]\).*/\1/p" | tail -n 1
}

# Succeeds if the variable has a value other than those that follow its name.
pinned() {
    name=$1
    value=$(value_of "$name")
    shift
    for harmless in '' "$@"; do
        [ "$value" != "$harmless" ] || return 1
    done
}

# A pin that the table would replace.
stops() {
    pinned "$@" || return 0
    if [ "${COLLTUNE_UNPIN:-}" = 1 ]; then
        printf 'colltune: %s\n' "the table replaces $name=$value" >&2
    else
        printf 'colltune: %s\n' "nothing was set, since the table would replace $name=$value; unset that, or set COLLTUNE_UNPIN=1"
    fi
}

# A pin that the library puts before the table.
outranks() {
    pinned "$@" || return 0
    printf 'colltune: %s\n' "$name=$value is pinned, and outranks the table for that collective" >&2
}

# The variable that names the tuning file, and that file.
loads() {
    if [ ! -r "$folder/$2" ]; then
        printf 'colltune: %s\n' "nothing was set, since $folder/$2 is missing"
    elif ! cmp -s "$(value_of "$1")" "$folder/$2"; then
        stops "$1" "$folder/$2"
    fi
}
