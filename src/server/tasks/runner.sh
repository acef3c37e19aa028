# shellcheck shell=sh disable=SC2154,SC2317
# Runs a task's shell code. This text comes on standard input, after assignments
# to args, airlock_code, airlock_entrypoint and airlock_output_path; see language.h.

# host_request JSON: prints the result, or says why there is none and returns 1.
host_request() (
	url=http://airlock.internal/actions
	if ! command -v curl >/dev/null; then
		# BusyBox has this much, and tells only a failure's status.
		wget -q -O - --post-data "$1" "$url" && echo
		exit
	fi
	tries=300
	while :; do
		answer=$(printf %s "$1" | curl -qsS --noproxy '*' -w '%{http_code}' \
			-H 'Content-Type: application/json' --data-binary @- "$url") || exit 1
		tries=$((tries - 1))
		case $tries:$answer in
		*200) break ;;
		[1-9]*429) sleep 0.1 ;; # it was not delivered
		*)
			printf 'host_request: %s' "${answer%???}" >&2
			exit 1
			;;
		esac
	done
	printf '%s\n' "${answer%???}"
)

airlock_save() {
	[ -z "${output+set}" ] || printf %s "$output" >|"$airlock_output_path"
}

airlock_main() {
	unset output
	# From a file, so that errors give the code's own lines.
	printf '%s\n' "$airlock_code" >/tmp/.task.sh || return
	unset airlock_code
	trap airlock_save EXIT
	# shellcheck source=/dev/null
	. /tmp/.task.sh
	airlock_status=$?
	if [ -z "$airlock_entrypoint" ]; then
		return "$airlock_status"
	elif [ "$(command -v "$airlock_entrypoint")" != "$airlock_entrypoint" ]; then
		echo "the code defines no function $airlock_entrypoint, which is the entrypoint" >&2
		return 1
	fi
	"$airlock_entrypoint" "$args"
}

{
	airlock_main
	airlock_status=$?
	# Now too, since the code may have set a trap of its own.
	airlock_save
	exit "$airlock_status"
} </dev/null
