#include "storage/serve.h"

#include <stdlib.h>

#include "store/helper.h"

int serve_requests(serve_fn *serve, void *owner)
{
	AUTO(buf_fini) struct buf request = buf_new(STORAGE_FRAME_MAX);
	AUTO(buf_fini) struct buf answer = buf_new(STORAGE_FRAME_MAX);
	struct err e;

	for (int type;
	     (type = helper_receive(STORAGE_FD, &request, &e)) >= 0;) {
		struct reader fields = rd_new(buf_slice(&request));

		buf_clear(&answer);

		int result = serve(owner, type, &fields, &answer, &e);
		if (result == 0 && answer.bad)
			result = err_set(&e, ERR_FAILED,
					 "an answer is too long");
		if (result < 0) {
			buf_clear(&answer);
			buf_u8(&answer, (uint8_t)e.code);
			buf_be16(&answer, (uint16_t)e.sys);
			buf_str16(&answer, slice_str(e.text));
		}
		if (helper_send(STORAGE_FD,
				result < 0 ? STORAGE_FAILED : STORAGE_DONE,
				S(""), buf_slice(&answer), &e) < 0)
			return EXIT_FAILURE;
	}
	return e.code == ERR_NOT_FOUND ? EXIT_SUCCESS : EXIT_FAILURE;
}
