/* A gateway's bytes to the vault, which never get it another secret. */
#include "fuzz/fuzz.h"
#include "fuzz/vault_peer.h"
#include "vault/lease.h"

/* Longer inputs would only wait for the limit on signatures. */
#define LEASE_INPUT_MAX (2 * KIB)

#define POLICY                                                                 \
	"egress: {default_action: deny, allow: [{domain: api.example}]}\n"     \
	"tls_interception: on\n"                                               \
	"network_credential_rules:\n"                                          \
	"- rule_id: api\n"                                                     \
	"  destination: {exact_host: api.example}\n"                           \
	"  supported_http_methods: [GET]\n"                                    \
	"  credential_header_bindings:\n"                                      \
	"  - {header_name: x-key, credential_reference_id: token}\n"

static void on_settled(UNUSED void *owner)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct safe safe;
	struct lease_handler handler = {on_settled};
	struct loop *loop = loop_new();
	struct grant *grant = NULL;
	struct err e;
	int ends[2];

	if (scratch == NULL)
		safe = make_safe();
	REQUIRE(grant_new(&safe, "t", "one", S(POLICY), &grant, &e) == 0);
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);

	struct lease *lease = lease_new(loop, ends[0], grant, NULL, handler);
	lease_refresh(lease, "t", &(struct secret_row){"token", ""});
	say(ends[1], slice_head(slice_of(data, size), LEASE_INPUT_MAX));
	hear_out(loop, ends[1], S(WITHHELD));
	REQUIRE(lease_settled(lease));
	close(ends[1]);
	lease_free(lease);
	loop_free(loop);
	return 0;
}
