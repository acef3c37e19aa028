#include "learn/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "audit/line.h"
#include "audit/log.h"
#include "audit/policy_copy.h"
#include "base/fd.h"
#include "base/mem.h"
#include "sandbox/folder.h"

#define READ_LEN (64 * KIB)

struct reading {
	struct usage *usage;
	const struct policy *base;
	uint64_t records, damaged; /* of a file */
};

void sources_fini(struct sources *s)
{
	usage_fini(&s->usage);
	for (size_t i = 0; i < s->nbases; i++) {
		policy_free(s->bases[i].policy);
		free(s->bases[i].text);
	}
	s->nbases = 0;
}

/* Leaves *out alone if the folder has no copy. */
static int load_base(struct sources *s, int folder, const struct policy **out,
		     struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(POLICY_TEXT_MAX);
	size_t i = 0;

	if (audit_policy_load(folder, &text, e) < 0)
		return -1;
	if (buf_len(&text) == 0)
		return 0;
	while (i < s->nbases &&
	       !slice_eq(buf_slice(&text), slice_str(s->bases[i].text)))
		i++;
	if (i == ARRAY_LEN(s->bases))
		return err_set(e, ERR_LIMIT, "too many different policies");
	if (i == s->nbases) {
		if (policy_parse(buf_slice(&text), &s->bases[i].policy, e) < 0)
			return err_wrap(e, AUDIT_FILE_POLICY);
		s->bases[s->nbases++].text = slice_dup(buf_slice(&text));
	}
	*out = s->bases[i].policy;
	return 0;
}

static int on_record(void *arg, const struct audit_record *r, struct err *e)
{
	const struct reading *rd = arg;

	return usage_add(rd->usage, r, rd->base, e);
}

int sources_read_sandbox(struct sources *s, int home, const char *name,
			 const struct policy *fallback, struct err *e)
{
	AUTO(folder_close) struct folder sandbox = {.fd = -1};
	struct reading rd = {&s->usage, fallback};

	if (folder_find(home, name, &sandbox, e) < 0)
		return -1;
	if (load_base(s, sandbox.fd, &rd.base, e) < 0 ||
	    audit_log_read(sandbox.fd, on_record, &rd, e) < 0)
		return err_wrap(e, "sandbox %s", sandbox.id);
	return 0;
}

static int read_line(struct reading *rd, struct slice line, struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct audit_record r;

	line = slice_trim(line);
	if (line.len == 0)
		return 0;
	if (audit_line_parse(line, &arena, &r, NULL, e) < 0) {
		rd->damaged++;
		return e->code == ERR_INVALID ? 0 : -1;
	}
	rd->records++;
	return on_record(rd, &r, e);
}

static int read_lines(struct reading *rd, int fd, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(AUDIT_LINE_MAX + READ_LEN);

	for (;;) {
		uint8_t *room = buf_reserve(&text, READ_LEN);

		if (room == NULL)
			return err_set(e, ERR_INVALID,
				       "a line is too long to be a record");
		ssize_t n = TEMP_FAILURE_RETRY(read(fd, room, READ_LEN));

		if (n < 0)
			return err_sys(e, "read");
		if (n == 0)
			return read_line(rd, buf_slice(&text), e);
		buf_commit(&text, (size_t)n);

		struct slice rest = buf_slice(&text);

		while (slice_has(rest, '\n'))
			if (read_line(rd, slice_cut(&rest, '\n'), e) < 0)
				return -1;
		buf_consume(&text, buf_len(&text) - rest.len);
	}
}

int sources_read_file(struct sources *s, const char *path,
		      const struct policy *base, struct err *e)
{
	bool is_input = strcmp(path, "-") == 0;
	AUTO(closep)
	int fd = is_input ? -1 : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct reading rd = {&s->usage, base};

	if (!is_input && fd < 0)
		return err_sys(e, "%s", path);
	if (read_lines(&rd, is_input ? STDIN_FILENO : fd, e) < 0)
		return err_wrap(e, "%s", path);
	if (rd.damaged > 0 && rd.records == 0)
		return err_set(
			e, ERR_INVALID,
			"%s has no records; give what `airlock audit --json` prints, unchanged",
			path);
	s->usage.gaps += rd.damaged;
	return 0;
}
