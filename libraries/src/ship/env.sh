# After `. env.sh` in bash or zsh, jobs use the table, wherever this folder lies.
if [ -n "${ZSH_VERSION:-}" ]; then
    eval 'colltune_ship=${(%):-%x}'
else
    colltune_ship=${BASH_SOURCE:-$0}
fi
colltune_ship=$(CDPATH='' cd -- "$(dirname -- "$(readlink -f -- "$colltune_ship")")" >/dev/null && pwd)
