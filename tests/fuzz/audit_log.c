/* The files of a log, with form feeds between them, continued and read. */
#include <fcntl.h>
#include <unistd.h>

#include "audit/line.h"
#include "audit/log.h"
#include "base/fd.h"
#include "base/mem.h"
#include "fuzz/fuzz.h"

static const char *const files[] = {AUDIT_FILE, AUDIT_FILE_DENIED,
				    AUDIT_FILE_FIRST, AUDIT_FILE_PREVIOUS,
				    AUDIT_FILE_KEEPER};

static int on_record(void *arg, const struct audit_record *r,
		     UNUSED struct err *e)
{
	AUTO(buf_fini) struct buf line = buf_new(AUDIT_LINE_MAX);
	bool *found = arg;

	audit_line_json(&line, r, 0);
	buf_clear(&line);
	audit_line_text(&line, r);
	REQUIRE(slice_find(buf_slice(&line), '\n') == buf_len(&line) - 1);
	*found |= slice_eq(r->host, S("\f"));
	return 0;
}

static void continue_log(int dir)
{
	struct audit_log *log = NULL;
	struct err e;

	REQUIRE(audit_log_open(dir, AUDIT_FILE_MAX, &log, &e) == 0);
	audit_log_add(log, &(struct audit_record){.kind = AUDIT_DNS,
						  .verdict = AUDIT_DENY,
						  .host = S("\f")});
	REQUIRE(audit_log_flush(log, &e) == 0);
	audit_log_free(log);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char path[] = "/tmp/airlock-fuzz-XXXXXX";
	struct slice rest = slice_of(data, size);
	bool found = false;
	struct err e;

	REQUIRE(mkdtemp(path) != NULL);
	AUTO(closep) int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	for (size_t i = 0; i < ARRAY_LEN(files) && rest.len > 0; i++)
		REQUIRE(file_write(dir, files[i], slice_cut(&rest, '\f'), 0600,
				   &e) == 0);
	continue_log(dir);
	int status = audit_log_read(dir, on_record, &found, &e);

	for (size_t i = 0; i < ARRAY_LEN(files); i++)
		unlinkat(dir, files[i], 0);
	rmdir(path);
	/* No damage hides what is written after it, but a later version's. */
	REQUIRE(status == 0 ? found : e.code == ERR_FAILED);
	return 0;
}
