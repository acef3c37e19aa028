#include "sandbox/spec.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/pem.h"
#include "base/spawn.h"
#include "sandbox/setting.h"

#define SPEC_MAGIC "airlock spec 3"

void spec_init(struct spec *s)
{
	*s = (struct spec){0};
	settings_init(&s->settings);
}

void spec_fini(struct spec *s)
{
	settings_fini(&s->settings);
	secret_free(s->lent);
	arena_fini(&s->arena);
}

int spec_inherit(struct spec *s, const struct settings *from, struct err *e)
{
	AUTO(buf_fini) struct buf bytes = buf_new_wiped(SPEC_MAX);

	settings_encode(from, &bytes);
	struct reader in = rd_new(buf_slice(&bytes));
	return settings_decode(&s->settings, &in, e);
}

int spec_set(struct spec *s, const char *key, const char *value, struct err *e)
{
	const struct setting *row = setting_find(slice_str(key));

	REQUIRE(row != NULL);
	return setting_apply(&s->settings, row, slice_str(value), e);
}

int spec_add_mount(struct spec *s, const char *text, struct err *e)
{
	struct slice target = slice_str(text);
	bool writable = slice_ends(target, S(":rw"));
	char real[PATH_MAX];

	if (s->nmounts == RUNTIME_MOUNTS_MAX)
		return err_set(e, ERR_LIMIT, "a sandbox has at most %d mounts",
			       RUNTIME_MOUNTS_MAX);
	if (writable || slice_ends(target, S(":ro")))
		target.len -= strlen(":ro");
	bool has_target = slice_has(target, ':');
	const char *source = arena_str(&s->arena, slice_cut(&target, ':'));

	if (source[0] == '\0' || slice_has(target, ':') ||
	    (has_target && !slice_starts(target, S("/"))))
		return err_set(
			e, ERR_INVALID,
			"expected SRC[:DST][:rw], where DST is an absolute path");
	if (realpath(source, real) == NULL)
		return err_sys(e, "%s", source);
	/* Where the operator knows it, even if that is through a link. */
	if (!has_target)
		target = slice_str(source[0] == '/' && !strstr(source, "/.")
					   ? source
					   : real);
	s->mounts[s->nmounts++] = (struct runtime_mount){
		.source = arena_str(&s->arena, slice_str(real)),
		.target = arena_str(&s->arena, target),
		.writable = writable,
	};
	return 0;
}

int spec_add_env(struct spec *s, const char *text, struct err *e)
{
	if (text[0] == '=' || strchr(text, '=') == NULL)
		return err_set(e, ERR_INVALID, "expected NAME=VALUE");
	strings_add(&s->env, &s->arena, slice_str(text));
	return 0;
}

/* Copies only certificates: a key may be kept in the same file. */
static int copy_roots(const char *path, struct buf *out, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(SPEC_ROOTS_MAX);
	size_t had = buf_len(out);
	struct slice base64;

	if (file_read(AT_FDCWD, path, &text, e) < 0)
		return -1;
	for (struct slice rest = buf_slice(&text);
	     pem_next_certificate(&rest, &base64);)
		buf_printf(out,
			   "-----BEGIN CERTIFICATE-----\n%.*s\n"
			   "-----END CERTIFICATE-----\n",
			   SLICE_FMT(slice_trim(base64)));
	if (out->bad)
		return err_set(e, ERR_LIMIT, "the roots are over %zu bytes",
			       SPEC_ROOTS_MAX);
	if (buf_len(out) == had)
		return err_set(
			e, ERR_INVALID,
			"%s has no PEM certificate; convert one in DER with `openssl x509 -inform der`",
			path);
	return 0;
}

int spec_load_roots(struct spec *s, struct err *e)
{
	AUTO(buf_fini) struct buf roots = buf_new(SPEC_ROOTS_MAX);
	const struct strings *paths = &s->settings.upstream_ca;

	for (size_t i = 0; i < paths->n; i++)
		if (copy_roots(paths->items[i], &roots, e) < 0)
			return err_wrap(e, "upstream CA");
	s->upstream_roots = arena_copy(&s->arena, buf_slice(&roots));
	return 0;
}

static void put_strings(struct buf *out, const struct strings *list)
{
	buf_be32(out, (uint32_t)list->n);
	for (size_t i = 0; i < list->n; i++)
		buf_str32(out, slice_str(list->items[i]));
}

static void get_strings(struct reader *in, struct arena *arena,
			struct strings *list)
{
	for (uint32_t n = rd_be32(in); n > 0 && !in->bad; n--)
		strings_add(list, arena, rd_str32(in));
}

/* NULL travels as the empty text. */
static const char *get_optional(struct reader *in, struct arena *arena)
{
	struct slice text = rd_str32(in);

	return text.len > 0 ? arena_str(arena, text) : NULL;
}

void spec_encode_binding(const struct spec *s, struct buf *out)
{
	buf_str32(out, slice_str(s->tenant));
	buf_str32(out, slice_str(s->name));
	buf_be32(out, s->incarnation);
	buf_str32(out, s->policy);
	put_strings(out, &s->env);
	buf_str32(out, slice_str(s->workdir));
	put_strings(out, &s->actions);
	buf_u8(out, s->lifeline);
	buf_be64(out, s->lifetime_ms);
	buf_str32(out, slice_str(s->term));
}

static void get_binding(struct reader *in, struct spec *s)
{
	s->tenant = get_optional(in, &s->arena);
	s->name = get_optional(in, &s->arena);
	s->incarnation = rd_be32(in);
	s->policy = arena_copy(&s->arena, rd_str32(in));
	s->env = s->actions = (struct strings){0};
	get_strings(in, &s->arena, &s->env);
	s->workdir = get_optional(in, &s->arena);
	get_strings(in, &s->arena, &s->actions);
	s->lifeline = rd_u8(in);
	s->lifetime_ms = rd_be64(in);
	s->term = get_optional(in, &s->arena);
}

static bool is_same(const char *a, const char *b)
{
	return slice_eq(slice_str(a), slice_str(b));
}

int spec_bind(struct spec *s, struct slice binding, struct err *e)
{
	AUTO(spec_fini) struct spec asked = {0};
	struct reader in = rd_new(binding);

	spec_init(&asked);
	get_binding(&in, &asked);
	if (!rd_done(&in))
		return err_set(e, ERR_INVALID, "the binding is malformed");
	if (!is_same(asked.tenant, s->tenant))
		return err_set(e, ERR_DENIED,
			       "the sandbox is another tenant's");
	if (!s->pooled && (!is_same(asked.name, s->name) ||
			   asked.incarnation != s->incarnation))
		return err_set(e, ERR_DENIED, "the sandbox is in no pool");
	if (!s->pooled)
		return 0;
	if (asked.incarnation <= s->incarnation)
		return err_set(e, ERR_INVALID,
			       "a binding needs a later incarnation");
	in = rd_new(binding);
	get_binding(&in, s);
	s->pooled = false;
	return 0;
}

static void put_residence(struct buf *out, const struct spec *s)
{
	buf_str32(out, slice_str(s->template_tenant));
	buf_u8(out, s->resident);
	buf_str8(out, slice_str(s->id));
	buf_str32(out, slice_str(s->search_path));
	buf_u8(out, s->pooled);
	buf_str32(out, slice_str(s->restore));
	buf_u8(out, s->restore_files_only);
	buf_u8(out, s->clone);
	buf_u8(out, s->policy_is_fixed);
	put_strings(out, &s->volumes);
}

static void get_residence(struct reader *in, struct spec *s)
{
	s->template_tenant = get_optional(in, &s->arena);
	s->resident = rd_u8(in);
	if (!slice_to_str(rd_str8(in), s->id, sizeof(s->id)))
		in->bad = true;
	s->search_path = get_optional(in, &s->arena);
	s->pooled = rd_u8(in);
	s->restore = get_optional(in, &s->arena);
	s->restore_files_only = rd_u8(in);
	s->clone = rd_u8(in);
	s->policy_is_fixed = rd_u8(in);
	get_strings(in, &s->arena, &s->volumes);
	in->bad |= (s->pooled || s->restore != NULL) && !s->resident;
	in->bad |= s->term != NULL && !s->resident;
	in->bad |= s->pooled && (s->restore != NULL || s->volumes.n > 0);
}

static void put_foreground(struct buf *out, const struct spec *s)
{
	buf_str32(out, slice_str(s->kept));
	put_strings(out, &s->terms);
	buf_u8(out, (uint8_t)s->nports);
	for (size_t i = 0; i < s->nports; i++) {
		buf_be16(out, s->ports[i].host);
		buf_be16(out, s->ports[i].guest);
	}
	buf_str32(out, s->lent != NULL ? secret_expose(s->lent) : S(""));
	buf_u8(out, s->fail_on_deny);
	put_strings(out, &s->files);
}

static void get_foreground(struct reader *in, struct spec *s)
{
	s->kept = get_optional(in, &s->arena);
	get_strings(in, &s->arena, &s->terms);
	s->nports = rd_u8(in);
	in->bad |= s->nports > SPEC_PORTS_MAX || s->terms.n % 2 != 0;
	for (size_t i = 0; i < s->nports && !in->bad; i++) {
		s->ports[i].host = rd_be16(in);
		s->ports[i].guest = rd_be16(in);
	}

	struct slice lent = rd_str32(in);
	s->lent = lent.len > 0 ? secret_new(lent) : NULL;
	s->fail_on_deny = rd_u8(in);
	get_strings(in, &s->arena, &s->files);
}

void spec_encode(const struct spec *s, struct buf *out)
{
	buf_str8(out, S(SPEC_MAGIC));
	settings_encode(&s->settings, out);
	spec_encode_binding(s, out);
	buf_str32(out, s->upstream_roots);
	put_strings(out, &s->argv);
	buf_u8(out, (uint8_t)s->nmounts);
	for (size_t i = 0; i < s->nmounts; i++) {
		buf_str32(out, slice_str(s->mounts[i].source));
		buf_str32(out, slice_str(s->mounts[i].target));
		buf_u8(out, s->mounts[i].writable);
	}
	put_residence(out, s);
	workspace_terms_put(out, &s->workspace);
	put_foreground(out, s);
}

int spec_decode(struct spec *s, struct slice bytes, struct err *e)
{
	struct reader in = rd_new(bytes);

	if (!slice_eq(rd_str8(&in), S(SPEC_MAGIC)))
		return err_set(
			e, ERR_INVALID,
			"it is from another version; install airlock again");
	if (settings_decode(&s->settings, &in, e) < 0)
		return -1;
	get_binding(&in, s);
	s->upstream_roots = arena_copy(&s->arena, rd_str32(&in));
	get_strings(&in, &s->arena, &s->argv);
	s->nmounts = rd_u8(&in);
	for (size_t i = 0; i < MIN(s->nmounts, RUNTIME_MOUNTS_MAX); i++) {
		s->mounts[i].source = arena_str(&s->arena, rd_str32(&in));
		s->mounts[i].target = arena_str(&s->arena, rd_str32(&in));
		s->mounts[i].writable = rd_u8(&in);
	}
	get_residence(&in, s);
	workspace_terms_get(&in, &s->arena, &s->workspace);
	get_foreground(&in, s);
	if (!rd_done(&in) || s->nmounts > RUNTIME_MOUNTS_MAX ||
	    (s->argv.n == 0) != s->resident)
		return err_set(e, ERR_INVALID, "it is malformed");
	return 0;
}

int spec_seal(const struct spec *s, struct err *e)
{
	AUTO(buf_fini) struct buf bytes = buf_new_wiped(SPEC_MAX);
	AUTO(closep)
	int fd = memfd_create("spec", MFD_ALLOW_SEALING | MFD_CLOEXEC);

	if (fd < 0)
		return err_sys(e, "make a memory file");
	spec_encode(s, &bytes);
	if (bytes.bad)
		return err_set(
			e, ERR_LIMIT,
			"the command, policy and settings are over %zu bytes",
			SPEC_MAX);
	if (fd_write_all(fd, buf_slice(&bytes), e) < 0)
		return err_wrap(e, "describe the sandbox");
	if (lseek(fd, 0, SEEK_SET) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) <
		    0)
		return err_sys(e, "describe the sandbox");
	return TAKE_FD(fd);
}

int spec_exec(const struct spec *s, const char *program, struct err *e)
{
	AUTO(closep) int fd = spec_seal(s, e);
	char path[PATH_MAX], number[16];

	if (fd < 0 || spawn_find(program, path, e) < 0)
		return -1;
	if (fcntl(fd, F_SETFD, 0) < 0)
		return err_sys(e, "pass on the sandbox's description");
	snprintf(number, sizeof(number), "%d", fd);
	execl(path, program, number, (char *)NULL);
	return err_sys(e, "start %s", path);
}

int spec_receive(struct spec *s, const char *argument, struct err *e)
{
	AUTO(buf_fini) struct buf bytes = buf_new_wiped(SPEC_MAX);
	AUTO(closep) int fd = -1;
	uint64_t number = 0;

	if (!slice_to_u64(slice_str(argument), INT_MAX, &number) ||
	    fcntl((int)number, F_GET_SEALS) < 0)
		return err_set(e, ERR_INVALID,
			       "this program is started by `airlock`");
	fd = (int)number;
	if (fd_read_all(fd, &bytes, e) < 0 ||
	    spec_decode(s, buf_slice(&bytes), e) < 0)
		return err_wrap(e, "the sandbox's description");

	AUTO(freep) char *home = xstrdup(s->settings.home.path);
	return home_open_at(home, &s->settings.home, e);
}
