# After `. env.sh` in bash or zsh, jobs use the table, wherever this folder lies. The shell stays
# with the release that it finds now, so that all ranks of a job get the same one.
colltune_nodes=${COLLTUNE_CHECK_NODES:-}
if [ -n "${colltune_script:-}" ]; then
    # The site-wide lines name this file, for shells that cannot tell. A login starts no Slurm step.
    colltune_nodes=0
elif [ -n "${ZSH_VERSION:-}" ]; then
    eval 'colltune_script=${(%):-%x}'
else
    colltune_script=${BASH_SOURCE:-$0}
fi
colltune_release=$(dirname -- "$(readlink -f -- "$colltune_script")")

# Puts the item $3 first in the variable $1, whose items are separated by $2.
colltune_prepend() {
    eval "colltune_rest=\$2\${$1:-}\$2"
    case $colltune_rest in
        *"$2$3$2"*) colltune_rest=${colltune_rest%%"$2$3$2"*}$2${colltune_rest#*"$2$3$2"} ;;
        "$2$2") colltune_rest=$2 ;;
    esac
    export "$1=$3${colltune_rest%"$2"}"
}

