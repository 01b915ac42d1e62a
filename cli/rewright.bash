# Bash completion for rewright. The options and their choices come from the tool's own help.

_rewright() {
    local tool=$1 word=$2 previous=$3 help line files
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        help=$("$tool" --help | sed -n 's/^  \([a-z]\{1,\}\)   *[A-Z].*/\1/p')
        mapfile -t COMPREPLY < <(compgen -W "$help --help --version" -- "$word")
        return
    fi
    help=$("$tool" "${COMP_WORDS[1]}" --help 2>/dev/null) || return 0

    # Bash splits `--stage=joint` at the `=`.
    if [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    elif [[ $word == = ]]; then
        word=
    fi
    [[ $help == *"] RULES"* ]] && files='*.rw' || files='*'
    if [[ $previous =~ ^(-[a-zA-Z]|--[a-z-]+)$ ]]; then
        line=$(grep -E -m1 -e "^  ($previous, --[a-z-]+|(-., |    )$previous) [A-Z]" <<<"$help")
    fi
    case ${line-} in
    '')
        if [[ $word == -* ]]; then
            help=$(sed -n 's/^  .\{4\}\(--[a-z-]*\).*/\1/p' <<<"$help")
            mapfile -t COMPREPLY < <(compgen -W "$help" -- "$word")
            return
        fi
        ;;
    *'--rules FILE '*) files='*.rw' ;;
    *' FILE '*) files='*' ;;
    *' DIR '*) files= ;;
    *)
        if [[ ${line##*: } =~ ^([a-z_-]+,\ )*[a-z_-]+\ or\ [a-z_-]+$ ]]; then
            line=${line##*: }
            line=${line/ or / }
            mapfile -t COMPREPLY < <(compgen -W "${line//,/}" -- "$word")
        fi
        return
        ;;
    esac
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -o plusdirs -f -X "!$files" -- "$word")
}

complete -F _rewright rewright
