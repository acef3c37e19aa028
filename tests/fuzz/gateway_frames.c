/* What a keeper and the vault send to a gateway that has requests under way. */
#include "fuzz/fuzz.h"
#include "fuzz/gateway_rig.h"

#define POLICY "egress: {default_action: allow}"
#define STEPS_MAX 32

static void send_frame(struct channel *ch, struct slice bytes, bool with_fd)
{
	int ends[2];

	if (bytes.len == 0)
		return;
	if (!with_fd) {
		channel_send(ch, bytes.ptr[0], slice_skip(bytes, 1));
		return;
	}
	rig_pair(ends);
	close(ends[0]);
	channel_send_fd(ch, bytes.ptr[0], slice_skip(bytes, 1), ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice script = slice_of(data, size), bytes;
	uint8_t letter = 0;
	struct rig r;

	rig_init(&r, POLICY);
	for (int i = 0;
	     i < STEPS_MAX && rig_next_step(&script, &letter, &bytes); i++) {
		if (letter == 'k' || letter == 'K') {
			send_frame(r.keeper, bytes, letter == 'K');
		} else if (letter == 'v') {
			send_frame(r.vault, bytes, false);
		} else if (letter == 'c') {
			rig_connect(&r, RIG_POOL, 80);
			rig_send(rig_newest(&r.guests), bytes);
		} else {
			rig_send(letter == 'V' ? r.vault_fd : r.keeper_fd,
				 bytes);
		}
		loop_poll(r.loop);
	}
	rig_turn(&r);
	rig_fini(&r);
	return 0;
}
