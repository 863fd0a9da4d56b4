# shellcheck shell=bash
# Completion for every program of bypass4netns. All that it knows, it reads from their --help.

_b4ns_offer() {
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# Fills flags (each flag's value as the help shows it, if it has one), commands and usage.
_b4ns_read_help() {
	local line section='' flag='^  ((-.), )?(--[a-z0-9-]+)(\[?=([^ ]+))?'

	flags=() commands='' usage=''
	while IFS= read -r line; do
		if [[ $line != ' '* ]]; then
			section=$line
		elif [[ $section == Usage:* ]]; then
			usage=${line#*'[OPTION'*] }
		elif [[ $section == Commands* ]]; then
			read -r line _ <<<"$line"
			commands+=" $line"
		elif [[ $line =~ $flag ]]; then
			flags[${BASH_REMATCH[3]}]=${BASH_REMATCH[5]}
			[[ -z ${BASH_REMATCH[2]} ]] || flags[${BASH_REMATCH[2]}]=${BASH_REMATCH[5]}
		fi
	done < <(LC_ALL=C "$@" --help 2>/dev/null)
}

# Takes alternatives such as auto|FILE|none, in which lower case stands for itself.
_b4ns_offer_value() {
	local choice choices

	IFS='|' read -ra choices <<<"$1"
	for choice in "${choices[@]}"; do
		case $choice in
		FILE | PATH | PROGRAM) _filedir ;;
		DIR | FOLDER) _filedir -d ;;
		CONTAINER | '[CONTAINER...]')
			_b4ns_offer "$("$program" status --json ${listener:+"$listener"} 2>/dev/null |
				grep -Eo '"id" *: *"[[:alnum:]_.-]+"' | cut -d'"' -f4)"
			;;
		*) [[ ! $choice =~ ^[a-z][a-z0-9-]*$ ]] || _b4ns_offer "$choice" ;;
		esac
	done
}

# A flag with one possible value, such as --udp=all, also stands alone.
_b4ns_needs_value() {
	[[ ! ${flags[$1]-} =~ ^[a-z]*$ ]]
}

_b4ns_offer_flags() {
	local flag names=''

	for flag in "${!flags[@]}"; do
		[[ $flag == --* ]] || continue
		names+=" $flag"
		! _b4ns_needs_value "$flag" || names+='='
	done
	_b4ns_offer "$names"
	[[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
}

# Hands over to the command that begins at words[$1]. COMP_WORDS is also split at = and :.
_b4ns_offer_command() {
	local IFS='' offset=0 before

	before=${words[*]:0:$1}
	while [[ $before ]] && ((offset < COMP_CWORD)); do
		before=${before:${#COMP_WORDS[offset++]}}
	done
	unset IFS
	_command_offset "$offset"
}

_b4ns() {
	local cur prev words cword split program commands usage i given=0 ended='' listener=''
	local -A flags

	_init_completion -s -n : || return
	program=${words[0]/#\~/$HOME}
	_b4ns_read_help "$program"
	for ((i = 1; i < cword; i++)); do
		if [[ ! $ended && ${words[i]} == -- ]]; then
			ended=true
		elif [[ ! $ended && ${words[i]} == -* ]]; then
			[[ ${words[i]} != --listener=* ]] || listener=${words[i]}
			! _b4ns_needs_value "${words[i]}" || ((++i))
		elif [[ $usage == '[--] COMMAND'* ]]; then
			_b4ns_offer_command "$i"
			return
		elif [[ "$commands " == *" ${words[i]} "* ]]; then
			_b4ns_read_help "$program" "${words[i]}"
			usage=${usage#"${words[i]} "}
		else
			((++given))
		fi
	done

	if ((i > cword)) || [[ ! $ended && $split == true ]]; then
		_b4ns_offer_value "${flags[$prev]-}"
	elif [[ ! $ended && $cur == -* ]]; then
		_b4ns_offer_flags
	elif [[ $usage == '[--] COMMAND'* ]]; then
		_b4ns_offer_command "$cword"
	elif [[ $commands ]]; then
		_b4ns_offer "$commands"
	elif [[ -z $usage || $usage == *'[OPTION'* ]]; then
		_b4ns_offer_flags
	elif ((given == 0)) || [[ ${usage%% *} == *...* ]]; then
		usage=${usage// | /|}
		_b4ns_offer_value "${usage%% *}"
	fi
}

complete -F _b4ns "${BASH_SOURCE[0]##*/}"
