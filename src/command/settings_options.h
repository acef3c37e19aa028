/* The options that are settings (sandbox/settings.h), for commands to share. */
#pragma once

#include "command/cli.h"
#include "sandbox/settings.h"

/* clang-format off */
#define OPTIONS_LIMITS \
	{"memory", "SIZE", "Limit memory, such as 512M"}, \
	{"cpus", "N", "Limit processor time to so many cores, such as 0.5"}, \
	{"pids", "N", "Limit processes and threads"}, \
	{"disk", "SIZE", "Limit what is written outside mounts"}, \
	{"disk-rate", "SIZE", "Limit a microVM's disk traffic to so much a second"}, \
	{"cgroup", "DIR", "A delegated cgroup v2 folder for those limits"}

#define OPTIONS_RUNTIME \
	{"runtime", "NAME", "auto (the default), firecracker, qemu or namespace"}, \
	{"emulate", NULL, "Let QEMU run without KVM, slowly"}, \
	{"cold-boot", NULL, "Boot a microVM afresh, not from a booted snapshot"}, \
	{"firecracker", "FILE", "The Firecracker program, if it is not on PATH"}, \
	{"boot-timeout", "TIME", "How long a microVM may take to boot, or be silent"}

#define OPTIONS_DIAL \
	{"allow-private", "HOST[:PORT]", \
	 "Lift the guardrail on private addresses there; allows nothing by itself", \
	 .repeatable = true}, \
	{"connect-to", "HOST:PORT:ADDR:PORT", \
	 "Dial ADDR:PORT instead, as in curl; allows nothing by itself", \
	 .repeatable = true}, \
	{"upstream-ca", "FILE", "Further roots for verifying servers, in PEM", \
	 .repeatable = true}, \
	{"upstream-proxy", "URL", \
	 "Connect through this HTTP proxy; put one with a password in config.yaml"}, \
	{"no-proxy", "HOST[:PORT]", "Connect there without the proxy", \
	 .repeatable = true}, \
	{"resolver", "ADDR[:PORT]", "The DNS server that is asked about allowed names"}

#define OPTIONS_NETWORK \
	OPTIONS_DIAL, \
	{"waive-tls", "HOST[:PORT]", \
	 "Let a rule log in to a database there without verified TLS", \
	 .repeatable = true}, \
	{"dns-pool", "CIDR", "The addresses that names have inside"}, \
	{"scrub", "on|off", "Mask secrets in responses (default: on)"}, \
	{"master-key-file", "FILE", "The key that seals the secrets"}
/* clang-format on */

/*
 * Applies each of the command's options that is a setting, then loads the rest.
 */
MUST_CHECK int settings_from_options(const struct cli_args *args,
				     struct settings *s, struct err *e);
