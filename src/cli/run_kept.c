#include "cli/run_kept.h"

#include <unistd.h>

#include "base/mem.h"
#include "sandbox/kept.h"
#include "wire/vault.h"

#define SECRETS_MAX 32
#define FROM_VARIABLE "env:"

/* Secrets */

static bool is_variable(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (!ascii_is_alnum(s.ptr[i]) && s.ptr[i] != '_')
			return false;
	return s.len > 0;
}

static bool is_lent(struct slice lent, struct slice name)
{
	for (struct reader r = rd_new(lent); rd_more(&r); rd_str32(&r))
		if (slice_eq(rd_str8(&r), name))
			return true;
	return false;
}

/* No error quotes what follows the "=": it may be the value itself. */
static int add_secret(struct buf *lent, const char *option, struct err *e)
{
	struct slice from = slice_str(option), given = slice_cut(&from, '=');
	struct slice variable = slice_skip(from, strlen(FROM_VARIABLE));
	char name[VAULT_NAME_LEN + 1];

	if (!slice_starts(from, S(FROM_VARIABLE)) || !is_variable(variable))
		return err_set(
			e, ERR_INVALID,
			"expected NAME=env:VAR, where VAR names the variable that has the value");
	if (vault_secret_name_parse(given, name, e) < 0)
		return -1;
	if (is_lent(buf_slice(lent), given))
		return err_set(e, ERR_INVALID, "%s is given twice", name);

	AUTO(freep) char *key = slice_dup(variable);
	struct slice value = slice_str(getenv(key));
	if (slice_ends(value, S("\n")))
		value.len -= slice_ends(value, S("\r\n")) ? 2 : 1;
	if (value.len == 0)
		return err_set(
			e, ERR_NOT_FOUND,
			"the variable for %s is empty, or is not exported",
			name);
	if (value.len > SECRET_LEN_MAX)
		return err_set(e, ERR_LIMIT, "%s is over %zu bytes", name,
			       SECRET_LEN_MAX);
	buf_str8(lent, given);
	buf_str32(lent, value);
	return 0;
}

/* Under any name, since a job often has one token in several variables. */
static void forget_variables(struct slice secret)
{
	char **left = environ;

	for (char **pair = environ; *pair != NULL; pair++) {
		struct slice value = slice_str(*pair);

		slice_cut(&value, '=');
		if (slice_eq(slice_trim(value), slice_trim(secret)))
			explicit_bzero(*pair, strlen(*pair));
		else
			*left++ = *pair;
	}
	*left = NULL;
}

int run_take_secrets(const struct cli_args *args, struct spec *spec,
		     struct err *e)
{
	struct cli_list given = cli_values(args, "secret");
	AUTO(buf_fini) struct buf lent = buf_new_wiped(SPEC_MAX);

	if (given.count == 0)
		return 0;
	if (given.count > SECRETS_MAX)
		return err_set(e, ERR_LIMIT, "--secret: give at most %d",
			       SECRETS_MAX);
	for (size_t i = 0; i < given.count; i++)
		if (add_secret(&lent, given.items[i], e) < 0)
			return err_wrap(e, "--secret");
	for (struct reader r = rd_new(buf_slice(&lent)); rd_more(&r);) {
		rd_str8(&r);
		forget_variables(rd_str32(&r));
	}
	spec->lent = secret_new(buf_slice(&lent));
	return 0;
}

/* Ports */

static int add_port(struct spec *spec, const char *option, struct err *e)
{
	struct slice inner = slice_str(option), outer = inner;
	uint64_t host = 0, guest = 0;

	if (slice_has(inner, ':'))
		outer = slice_cut(&inner, ':');
	if (!slice_to_u64(outer, UINT16_MAX, &host) ||
	    !slice_to_u64(inner, UINT16_MAX, &guest) || guest == 0)
		return err_set(
			e, ERR_INVALID,
			"expected PORT or HOSTPORT:PORT, from 1 to 65535, and no address: ports are published on loopback only");
	if (spec->nports == SPEC_PORTS_MAX)
		return err_set(e, ERR_LIMIT, "give at most %d", SPEC_PORTS_MAX);
	spec->ports[spec->nports++] =
		(struct spec_port){(uint16_t)host, (uint16_t)guest};
	return 0;
}

/* Terms */

static bool is_among(const char *name, const char *const *list)
{
	while (*list != NULL && strcmp(*list, name) != 0)
		list++;
	return *list != NULL;
}

/* Any option that is added later is a term, unless it is listed here. */
static bool is_term(const char *name)
{
	static const char *const of_one_command[] = {"name", "env", "workdir",
						     "fail-on-deny", NULL};
	static const char *const in_the_spec[] = {"mount", "policy", "publish",
						  "secret", NULL};

	return !is_among(name, of_one_command) &&
	       !is_among(name, in_the_spec) && !settings_has_flag(name);
}

static void add_term(struct spec *spec, const char *name, const char *value)
{
	AUTO(freep) char *real = NULL;

	/* Another terminal may be in another folder. */
	if (strcmp(name, "workspace") == 0) {
		real = xasprintf("%s:%u", spec->workspace.path,
				 spec->workspace.mode);
		value = real;
	}
	strings_add(&spec->terms, &spec->arena, slice_str(name));
	strings_add(&spec->terms, &spec->arena, slice_str(value));
}

static void note_terms(const struct cli_args *args, struct spec *spec)
{
	for (const struct cli_option *o = args->command->options;
	     o->name != NULL; o++) {
		struct cli_list given = cli_values(args, o->name);

		for (size_t i = 0; i < given.count && is_term(o->name); i++)
			add_term(spec, o->name,
				 o->value != NULL ? given.items[i] : "");
	}
	if (cli_flag(args, "policy"))
		add_term(spec, "policy", "");
}

int run_read_kept(const struct cli_args *args, struct spec *spec, struct err *e)
{
	struct cli_list ports = cli_values(args, "publish");

	for (size_t i = 0; i < ports.count; i++)
		if (add_port(spec, ports.items[i], e) < 0)
			return err_wrap(e, "--publish");
	spec->fail_on_deny = cli_flag(args, "fail-on-deny");
	spec->kept = cli_value(args, "name");
	if (spec->kept == NULL)
		return 0;
	if (kept_check_name(spec->kept, e) < 0)
		return err_wrap(e, "--name");
	note_terms(args, spec);
	return 0;
}
