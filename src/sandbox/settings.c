/* The settings and their values. Finding them is settings_load.c's job. */
#include "sandbox/setting.h"

#include <inttypes.h>

#include "base/units.h"

#define POOL_DEFAULT "44.128.0.0/16"
#define FIELD(name) offsetof(struct settings, name)
#define TIB (MIB * MIB)

void strings_add(struct strings *list, struct arena *arena, struct slice s)
{
	/* The room is for a power of two of them, and the NULL. */
	if (powerof2(list->n)) {
		const char **more = arena_alloc(arena, MAX(2 * list->n, 1) + 1,
						sizeof(*list->items));

		for (size_t i = 0; i < list->n; i++)
			more[i] = list->items[i];
		list->items = more;
	}
	list->items[list->n++] = arena_str(arena, s);
}

static void *field(struct settings *s, const struct setting *row)
{
	return (char *)s + row->offset;
}

static int parse_text(struct settings *s, const struct setting *row,
		      struct slice value, UNUSED struct err *e)
{
	if (row->is_list)
		strings_add(field(s, row), &s->arena, value);
	else
		*(const char **)field(s, row) = arena_str(&s->arena, value);
	return 0;
}

static bool in_range(const struct setting *row, uint64_t n)
{
	return n == 0 || (n >= row->min && n <= row->max);
}

static int parse_size(struct settings *s, const struct setting *row,
		      struct slice value, struct err *e)
{
	char min[UNITS_TEXT_SIZE], max[UNITS_TEXT_SIZE];
	uint64_t *bytes = field(s, row);

	if (units_size(value, bytes, e) < 0)
		return -1;
	if (!in_range(row, *bytes))
		return err_set(
			e, ERR_INVALID,
			"%.*s is not from %s to %s; a bare number is bytes",
			SLICE_FMT(value), units_format_size(row->min, min),
			units_format_size(row->max, max));
	return 0;
}

static int parse_duration(struct settings *s, const struct setting *row,
			  struct slice value, struct err *e)
{
	return units_duration(value, field(s, row), e);
}

static int parse_cpus(struct settings *s, const struct setting *row,
		      struct slice value, struct err *e)
{
	if (units_milli(value, &s->cpus_milli, e) < 0)
		return -1;
	if (!in_range(row, s->cpus_milli))
		return err_set(e, ERR_INVALID, "%.*s is not from %g to %g",
			       SLICE_FMT(value), (double)row->min / 1000,
			       (double)row->max / 1000);
	return 0;
}

static int parse_count(struct settings *s, const struct setting *row,
		       struct slice value, struct err *e)
{
	uint64_t *n = field(s, row);

	if (!slice_to_u64(value, UINT64_MAX, n) || !in_range(row, *n))
		return err_set(e, ERR_INVALID,
			       "\"%.*s\" is not a whole number from %" PRIu64
			       " to %" PRIu64,
			       SLICE_FMT(slice_head(value, 64)), row->min,
			       row->max);
	return 0;
}

static int parse_switch(struct settings *s, const struct setting *row,
			struct slice value, struct err *e)
{
	static const char *const words[] = {"on",  "off", "true", "false",
					    "yes", "no",  "1",	  "0"};

	for (size_t i = 0; i < ARRAY_LEN(words); i++) {
		if (slice_eq_nocase(value, slice_str(words[i]))) {
			*(bool *)field(s, row) = i % 2 == 0;
			return 0;
		}
	}
	return err_set(e, ERR_INVALID, "\"%.*s\" is neither on nor off",
		       SLICE_FMT(slice_head(value, 64)));
}

static int parse_pool(struct settings *s, UNUSED const struct setting *row,
		      struct slice value, struct err *e)
{
	/* Packets for these never reach the gateway as those for a name. */
	static const struct cidr taken[] = {
		CIDR_V4(0, 0, 0, 0, 8),		 CIDR_V4(127, 0, 0, 0, 8),
		CIDR_V4(169, 254, 0, 0, 16),	 CIDR_V4(224, 0, 0, 0, 4),
		CIDR_V4(255, 255, 255, 255, 32),
	};
	struct cidr pool;

	if (cidr_parse(value, &pool, e) < 0)
		return -1;
	unsigned host_bits = 128U - pool.bits;
	if (!addr_is_v4(&pool.base) || host_bits < 8 || host_bits > 24)
		return err_set(
			e, ERR_INVALID,
			"give an IPv4 range from /8 to /24, such as " POOL_DEFAULT);
	for (size_t i = 0; i < ARRAY_LEN(taken); i++)
		if (cidr_overlaps(&pool, &taken[i]))
			return err_set(
				e, ERR_INVALID,
				"%.*s has addresses with a meaning of their own; try " POOL_DEFAULT,
				SLICE_FMT(value));
	s->pool_first = addr_v4(&pool.base) + 1;
	s->pool_size = (1U << host_bits) - 2;
	return 0;
}

#define NET_PARSER(name, function)                                             \
	static int name(struct settings *s, UNUSED const struct setting *row,  \
			struct slice value, struct err *e)                     \
	{                                                                      \
		return function(&s->net, value, e);                            \
	}

NET_PARSER(parse_grant, net_add_grant)
NET_PARSER(parse_tls_waiver, net_add_tls_waiver)
NET_PARSER(parse_redirect, net_add_redirect)
NET_PARSER(parse_resolver, net_set_resolver)
NET_PARSER(parse_proxy, net_set_proxy)
NET_PARSER(parse_no_proxy, net_add_no_proxy)

const struct setting setting_table[] = {
	{"runtime", parse_text, FIELD(runtime)},
	{"template", parse_text, FIELD(template)},
	{"user", parse_text, FIELD(user)},
	{"timeout", parse_duration, FIELD(timeout_ms)},
	{"memory", parse_size, FIELD(memory_bytes), 4 * MIB, 1024 * TIB},
	{"disk", parse_size, FIELD(disk_bytes), MIB, 1024 * TIB},
	{"cpus", parse_cpus, .min = 10, .max = 4096000},
	{"pids", parse_count, FIELD(pids), 2, 4194304},
	{"cgroup", parse_text, FIELD(cgroup), .is_path = true},
	{"allow_private", parse_grant, .is_list = true},
	{"waive_tls", parse_tls_waiver, .is_list = true},
	{"connect_to", parse_redirect, .is_list = true},
	{"upstream_ca", parse_text, FIELD(upstream_ca), .is_list = true,
	 .is_path = true},
	{"upstream_proxy", parse_proxy},
	{"no_proxy", parse_no_proxy, .is_list = true},
	{"resolver", parse_resolver},
	{"dns_pool", parse_pool},
	{"scrub", parse_switch, FIELD(scrub)},
	{"master_key_file", parse_text, FIELD(master_key_file),
	 .is_path = true},
	{"database", setting_parse_database, .is_store = true},
	{"blobs", setting_parse_blobs, .is_store = true},
	{"emulate", parse_switch, FIELD(emulate)},
	{"cold_boot", parse_switch, FIELD(cold_boot)},
	{"firecracker", parse_text, FIELD(firecracker), .is_path = true},
	{"boot_timeout", parse_duration, FIELD(boot_timeout_ms)},
	{"disk_rate", parse_size, FIELD(disk_rate_bytes), 64 * KIB, TIB},
	{"listen", parse_text, FIELD(listen)},
	{"tls_cert", parse_text, FIELD(tls_cert), .is_path = true},
	{"tls_key", parse_text, FIELD(tls_key), .is_path = true},
	{"server_name", parse_text, FIELD(server_name), .is_list = true},
	{"min_runtime", parse_text, FIELD(min_runtime)},
	{"template_alias", parse_text, FIELD(template_alias), .is_list = true},
	{"runtime_alias", parse_text, FIELD(runtime_alias), .is_list = true},
	{"warm_pool", parse_text, FIELD(warm_pool), .is_list = true},
	{"node_listen", parse_text, FIELD(node_listen)},
	{"node_address", parse_text, FIELD(node_address)},
	{"node_name", parse_text, FIELD(node_name)},
	{"node_lease", parse_duration, FIELD(node_lease_ms)},
	{"node_drain", parse_duration, FIELD(node_drain_ms)},
	{"node_sandboxes", parse_count, FIELD(node_sandboxes), 1, 1000000},
	{"node_memory", parse_size, FIELD(node_memory_bytes), 4 * MIB,
	 1024 * TIB},
	{0},
};
_Static_assert(ARRAY_LEN(setting_table) <= SETTINGS_MAX, "raise the limit");

static bool spells(struct slice name, const char *key)
{
	if (name.len != strlen(key))
		return false;
	for (size_t i = 0; i < name.len; i++)
		if ((name.ptr[i] == '-' ? '_' : name.ptr[i]) != key[i])
			return false;
	return true;
}

const struct setting *setting_find(struct slice name)
{
	for (const struct setting *row = setting_table; row->key != NULL; row++)
		if (spells(name, row->key))
			return row;
	return NULL;
}

int setting_apply(struct settings *s, const struct setting *row,
		  struct slice value, struct err *e)
{
	if (value.len == 0)
		return err_set(e, ERR_INVALID, "the value is empty");
	if (slice_has(value, '\0'))
		return err_set(e, ERR_INVALID, "the value holds a NUL");
	if (s->given.n / 2 >= SETTINGS_LIST_MAX)
		return err_set(e, ERR_LIMIT,
			       "the settings have over %d values in all",
			       SETTINGS_LIST_MAX);
	if (row->parse(s, row, value, e) < 0) {
		/* Only the parsers of URLs know not to quote a password. */
		if (row->parse != parse_proxy && !row->is_store &&
		    slice_has(value, '@'))
			err_fill(
				e, ERR_INVALID,
				"the value is not valid; it has an \"@\", so it is not shown, in case it holds a password");
		return -1;
	}
	strings_add(&s->given, &s->arena, slice_str(row->key));
	strings_add(&s->given, &s->arena, value);
	return 0;
}

void settings_init(struct settings *s)
{
	struct err e;

	*s = (struct settings){.home.fd = -1, .scrub = true};
	REQUIRE(parse_pool(s, NULL, S(POOL_DEFAULT), &e) == 0);
}

void settings_fini(struct settings *s)
{
	if (s->home.path[0] != '\0')
		home_close(&s->home);
	net_config_fini(&s->net);
	arena_fini(&s->arena);
}

static bool is_handed_on(const char *key)
{
	return !setting_find(slice_str(key))->is_store;
}

void settings_encode(const struct settings *s, struct buf *out)
{
	const char *const *given = s->given.items;
	uint32_t count = 0;

	for (size_t i = 0; i < s->given.n; i += 2)
		count += is_handed_on(given[i]);
	buf_str32(out, slice_str(s->home.path));
	buf_be32(out, count);
	for (size_t i = 0; i < s->given.n; i++)
		if (is_handed_on(given[i - i % 2]))
			buf_str32(out, slice_str(given[i]));
}

int settings_decode(struct settings *s, struct reader *in, struct err *e)
{
	if (!slice_to_str(rd_str32(in), s->home.path, sizeof(s->home.path)))
		in->bad = true;
	for (uint32_t n = rd_be32(in); n > 0 && !in->bad; n--) {
		const struct setting *row = setting_find(rd_str32(in));

		if (row == NULL)
			in->bad = true;
		else if (setting_apply(s, row, rd_str32(in), e) < 0)
			return err_wrap(e, "%s", row->key);
	}
	if (in->bad)
		return err_set(e, ERR_INVALID, "the settings are malformed");
	return 0;
}
