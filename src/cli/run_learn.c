#include "cli/run_learn.h"

#include "base/log.h"
#include "base/mem.h"
#include "command/imports.h"
#include "policy/derive.h"
#include "policy/stand_in.h"
#include "sandbox/furnish.h"

static int set_stand_ins(struct spec *spec, struct err *e)
{
	AUTO(imports_fini) struct imports imports = {0};

	if (imports_load(spec->settings.home.fd, &imports, e) < 0)
		return -1;
	for (const struct import *i = imports.first; i != NULL; i = i->next) {
		AUTO(freep)
		char *stand_in = xasprintf(STAND_IN_PREFIX "%s", i->secret);

		if (i->file[0] == '\0')
			furnish_env(spec, i->key, slice_str(stand_in));
	}
	return 0;
}

int run_learn(const struct cli_args *args, struct spec *spec,
	      struct buf *policy, struct err *e)
{
	AUTO(policy_freep) struct policy *p = NULL;

	if (!cli_flag(args, "learn"))
		return 0;
	if (policy_parse(buf_slice(policy), &p, e) < 0 ||
	    policy_open_up(p, e) < 0 || set_stand_ins(spec, e) < 0)
		return err_wrap(e, "--learn");
	buf_clear(policy);
	policy_write_json(p, policy);
	REQUIRE(!policy->bad); /* its size was checked as it changed */
	log_say("learning: this run may send what it reads to any public host; afterwards, see `airlock policy learn`");
	return 0;
}
