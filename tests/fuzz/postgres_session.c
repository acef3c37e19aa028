/*
 * A hostile guest and a hostile server around a login, whose rule and secret
 * change meanwhile. The password may reach neither, and no query the server.
 */
#include "fuzz/fuzz.h"
#include "fuzz/gateway_rig.h"
#include "gateway/postgres/message.h"

#define POLICY(database)                                                       \
	"{\"egress\": {\"default_action\": \"deny\", \"allow\": ["             \
	"{\"domain\": \"api.example\", \"ports\": [5432]}]},"                  \
	"\"tls_interception\": \"on\", \"network_credential_rules\": ["        \
	"{\"rule_id\": \"db\", \"destination\": {\"exact_host\": "             \
	"\"api.example\"}, \"postgres\": {\"credential_reference_id\": "       \
	"\"token\", \"user\": \"app\", \"tls\": \"none\", \"database\": "      \
	"\"" database "\"}}]}"

#define STEPS_MAX 32

static void take_step(struct rig *r, uint8_t letter, struct slice bytes)
{
	switch (letter) {
	case 'c':
	case 'd':
		rig_connect(r, RIG_POOL, letter == 'c' ? 5432 : 5433);
		break;
	case 'u':
		rig_send(rig_newest(&r->upstreams), bytes);
		return;
	case 'e':
	case 'E':
		shutdown(rig_newest(letter == 'e' ? &r->guests : &r->upstreams),
			 SHUT_WR);
		return;
	case 'p':
	case 'P':
		rig_set_policy(r, letter == 'p' ? POLICY("a") : POLICY("b"));
		break;
	case 's':
		rig_lend(r, LEASE_MISSING);
		break;
	case 'f':
		r->refuses_dials = !r->refuses_dials;
		break;
	default:
		break;
	}
	rig_send(rig_newest(&r->guests), bytes);
}

/* A start-up packet, and then only SCRAM. */
static void check_sent(struct slice sent)
{
	struct reader r = rd_new(sent);
	struct pg_message m;

	rd_take(&r, rd_be32(&r) - PG_LENGTH_LEN);
	while (!r.bad && pg_take_message(&r.rest, sent.len, &m) > 0)
		REQUIRE(m.type == PG_SASL_RESPONSE);
	REQUIRE(r.rest.len == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice script = slice_of(data, size), bytes;
	bool is_quoted = slice_holds(script, S(RIG_SECRET));
	uint8_t letter = 0;
	struct rig r;

	rig_init(&r, POLICY("a"));
	r.waives_tls = true;
	for (int i = 0;
	     i < STEPS_MAX && rig_next_step(&script, &letter, &bytes); i++) {
		take_step(&r, letter, bytes);
		rig_turn(&r);
	}
	rig_hear(&r.guests);
	rig_hear(&r.upstreams);
	for (size_t i = 0; i < r.upstreams.count; i++) {
		struct slice sent = buf_slice(&r.upstreams.all[i].heard);

		check_sent(sent);
		REQUIRE(is_quoted || !slice_holds(sent, S(RIG_SECRET)));
	}
	for (size_t i = 0; i < r.guests.count; i++)
		REQUIRE(is_quoted ||
			!slice_holds(buf_slice(&r.guests.all[i].heard),
				     S(RIG_SECRET)));
	rig_fini(&r);
	return 0;
}
