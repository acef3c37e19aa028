/* What a policy says of a host on all its ports at once. */
#include "policy/model.h"

#define WORD_BITS 64

struct port_set {
	uint64_t words[(UINT16_MAX + 1) / WORD_BITS];
};

static void set_all(struct port_set *set, bool member)
{
	memset(set, member ? 0xff : 0, sizeof(*set));
	set->words[0] &= ~(uint64_t)1; /* there is no port 0 */
}

static void set_ports(struct port_set *set, const struct ports *ports,
		      bool member)
{
	if (ports->count == 0)
		set_all(set, member);
	for (size_t i = 0; i < ports->count; i++) {
		uint64_t *word = &set->words[ports->items[i] / WORD_BITS];
		uint64_t bit = (uint64_t)1 << ports->items[i] % WORD_BITS;

		*word = member ? *word | bit : *word & ~bit;
	}
}

static bool is_empty(const struct port_set *set)
{
	for (size_t i = 0; i < ARRAY_LEN(set->words); i++)
		if (set->words[i] != 0)
			return false;
	return true;
}

/* Takes out the ports on which the list covers every request to the host. */
static void remove_ports(struct port_set *set, const struct selectors *list,
			 const struct subject *host)
{
	for (size_t i = 0; i < list->count; i++)
		if (selector_has_host(&list->items[i], host) &&
		    !selector_narrows(&list->items[i]))
			set_ports(set, &list->items[i].ports, false);
}

static void admitted_ports(const struct policy *p, const struct subject *host,
			   struct port_set *out)
{
	set_all(out, p->default_allow && !policy_reserves(host->host));
	for (size_t i = 0; i < p->allow.count; i++)
		if (selector_has_host(&p->allow.items[i], host))
			set_ports(out, &p->allow.items[i].ports, true);
	remove_ports(out, &p->deny, host);
}

bool policy_allows_name(const struct policy *p, const struct host *name)
{
	struct subject subject = subject_of(name);
	struct port_set ports;

	admitted_ports(p, &subject, &ports);
	return !is_empty(&ports);
}

bool policy_covers(const struct policy *p, const struct host *host)
{
	struct subject subject = subject_of(host);
	struct port_set ports;

	admitted_ports(p, &subject, &ports);
	if (is_empty(&ports))
		return true;
	remove_ports(&ports, &p->exempt, &subject);
	return p->intercept && !is_empty(&ports);
}
