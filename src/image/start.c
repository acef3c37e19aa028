#include "image/start.h"

#include <stddef.h>

/* Job control gives the start command a group of its own, which outlives ours.
 */
static const char script[] =
	"log=/tmp/airlock-start.log\n"
	"run() { bash -lc \"PATH=\\$1:\\$PATH; shift; $1\" bash \"$PATH\"; }\n"
	"set -m\n"
	"run \"$1\" </dev/null >$log 2>&1 &\n"
	"set +m\n"
	"until [ -z \"$2\" ] || run \"$2\" </dev/null &>/dev/null; do\n"
	"  if ! kill -0 $! 2>/dev/null; then\n"
	"    wait $! || { echo \"the start command ended with status $?\"\n"
	"      tail -c 400 $log; exit 1; }\n"
	"  fi\n"
	"  if ((++tries == 30)); then\n"
	"    echo \"still waiting for the ready command: ${2:0:100}\"\n"
	"    run \"$2\" </dev/null 2>&1 | tail -c 200\n"
	"  fi\n"
	"  sleep 0.1\n"
	"done\n";

void start_command(const char *start, const char *ready,
		   const char *argv[static START_ARGC + 1])
{
	argv[0] = "/bin/bash";
	argv[1] = "-c";
	argv[2] = script;
	argv[3] = "start";
	argv[4] = start != NULL ? start : "";
	argv[5] = ready != NULL ? ready : "";
	argv[6] = NULL;
}
