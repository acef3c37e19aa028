/* What a hostile machine may print on its console. */
#include "fuzz/fuzz.h"
#include "runtime/vm/console.h"

#define REASON "it stopped"
#define REPEATS 8 /* so that a short input can fill the ring */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct vm_console c = {.fd = -1, .text = buf_new(VM_CONSOLE_KEPT)};
	struct err e = {.text = REASON};

	for (int i = 0; i < REPEATS; i++)
		for (struct slice rest = slice_of(data, size); rest.len > 0;) {
			/* The input also chooses where it is split. */
			struct slice piece = slice_head(rest, 1U + rest.ptr[0]);

			vm_console_put(&c, piece);
			rest = slice_skip(rest, piece.len);
		}
	REQUIRE(!c.text.bad);
	vm_console_explain(&c, &e);
	REQUIRE(slice_starts(slice_str(e.text), S(REASON)));
	for (const char *at = e.text; *at != '\0'; at++)
		REQUIRE((uint8_t)*at >= ' ' || *at == '\n' || *at == '\t');
	vm_console_fini(&c);
	return 0;
}
