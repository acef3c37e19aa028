/*
 * Random paths against a model that shares nothing with src/policy/path.c: it
 * does to a path what servers do, step by step in every order, and looks at
 * where each result lands.
 */
#include "policy/path.h"

#include <ctype.h>
#include <strings.h>

#include "unit/policy/fixture.h"

#define TRIALS 20000
#define TEXT_SIZE 96
#define READINGS_MAX 4096

/* Each step rewrites s in place, and never lengthens it. */
static void decode_if(char *s, bool slashes)
{
	char *out = s;

	while (*s != '\0') {
		bool escape = s[0] == '%' && isxdigit(s[1]) && isxdigit(s[2]);

		if (escape && (slashes || strncasecmp(s, "%2f", 3) != 0)) {
			*out++ =
				(char)strtol((char[]){s[1], s[2], 0}, NULL, 16);
			s += 3;
		} else {
			*out++ = *s++;
		}
	}
	*out = '\0';
}

static void decode_all(char *s)
{
	decode_if(s, true);
}

static void decode_but_slashes(char *s)
{
	decode_if(s, false);
}

static void erase(char *at, size_t len)
{
	memmove(at, at + len, strlen(at + len) + 1);
}

static void turn_backslashes(char *s)
{
	while ((s = strchr(s, '\\')) != NULL)
		*s = '/';
}

static void drop_parameters(char *s)
{
	while ((s = strchr(s, ';')) != NULL)
		erase(s, strcspn(s, "/"));
}

static void merge_slashes(char *s)
{
	while ((s = strstr(s, "//")) != NULL)
		erase(s, 1);
}

static void drop_query(char *s)
{
	s[strcspn(s, "?#")] = '\0';
}

static void drop_authority(char *s)
{
	if (strncmp(s, "//", 2) == 0)
		erase(s, 2 + strcspn(s + 2, "/"));
}

/* RFC 3986, section 5.2.4. */
static void resolve_dots(char *s)
{
	for (char *at = s; *at == '/';) {
		size_t len = 1 + strcspn(at + 1, "/");
		bool dots =
			len > 1 && len <= 3 && strspn(at + 1, ".") == len - 1;
		char *from = at;

		if (!dots) {
			at += len;
			continue;
		}
		if (len == 3 && at > s)
			from = memrchr(s, '/', (size_t)(at - s));
		erase(from, (size_t)(at - from) + len);
		at = from;
	}
}

static void (*const steps[])(char *) = {
	decode_all,    decode_but_slashes, turn_backslashes, drop_parameters,
	merge_slashes, drop_query,	   drop_authority,   resolve_dots,
};

struct readings {
	char text[READINGS_MAX][TEXT_SIZE];
	size_t count;
};

static void add_reading(struct readings *r, const char *text)
{
	for (size_t i = 0; i < r->count; i++)
		if (strcmp(r->text[i], text) == 0)
			return;
	assert_true(r->count < READINGS_MAX);
	assert_true(
		slice_to_str(slice_str(text), r->text[r->count++], TEXT_SIZE));
}

static void find_readings(const char *path, struct readings *r)
{
	r->count = 0;
	add_reading(r, path);
	for (size_t i = 0; i < r->count; i++) {
		for (size_t j = 0; j < ARRAY_LEN(steps); j++) {
			char next[TEXT_SIZE];

			memcpy(next, r->text[i], sizeof(next));
			steps[j](next);
			add_reading(r, next);
		}
	}
}

static size_t count_under(const struct readings *r, const char *prefix,
			  int (*compare)(const char *, const char *, size_t))
{
	size_t len = strlen(prefix), count = 0;

	for (size_t i = 0; i < r->count; i++)
		count += compare(r->text[i], prefix, len) == 0 &&
			 (r->text[i][len] == '\0' || r->text[i][len] == '/');
	return count;
}

/* Returns whether it has only names and single slashes. */
static bool random_path(uint64_t *seed, struct buf *out)
{
	static const char *const starts[] = {"/", "/", "/a/", "/a/b/"};
	static const char *const names[] = {"a", "b", "c", "B", "ab"};
	static const char *const oddities[] = {
		"",    ".",   "..",    "..",  "%2e%2E", ".%252e", "..;",
		";a",  "a;b", "b%3bc", "%61", "%2562",	"%%361",  "b%3f",
		"..#", "%",   "%2e",   "b;",  "..%3f",
	};
	static const char *const separators[] = {"\\", "%2f", "%5C", "%252f",
						 "//"};
	bool simple = true;

	buf_str(out, PICK(seed, starts));
	for (size_t left = 1 + pick(seed, 5); left > 0; left--) {
		bool odd_name = pick(seed, 5) < 2;
		bool odd_separator = left > 1 && pick(seed, 5) == 0;

		buf_str(out,
			odd_name ? PICK(seed, oddities) : PICK(seed, names));
		if (left > 1)
			buf_str(out,
				odd_separator ? PICK(seed, separators) : "/");
		simple &= !odd_name && !odd_separator;
	}
	return simple;
}

TEST(no_reading_contradicts_a_verdict)
{
	static const char *const prefixes[] = {"/a", "/a/b", "/b", "/b/c"};
	AUTO(freep) struct readings *r = NEW(struct readings);
	size_t odd_but_granted = 0, odd_but_spared = 0;
	uint64_t seed = 1;

	for (size_t trial = 0; trial < TRIALS; trial++) {
		AUTO(buf_fini) struct buf made = buf_new(TEXT_SIZE - 1);
		bool simple = random_path(&seed, &made);
		AUTO(freep) char *text = slice_dup(buf_slice(&made));
		struct path path;

		find_readings(text, r);
		path_read(buf_slice(&made), &path);
		for (size_t i = 0; i < ARRAY_LEN(prefixes); i++) {
			const char *prefix = prefixes[i];
			bool all = count_under(r, prefix, strncmp) == r->count;
			bool some = count_under(r, prefix, strncasecmp) > 0;
			bool stays = path_stays_under(&path, slice_str(prefix));
			bool reaches = path_may_reach(&path, slice_str(prefix));

			if (stays && !all)
				fail_msg("%s escapes %s", text, prefix);
			if (some && !reaches)
				fail_msg("%s dodges %s", text, prefix);
			if (simple && (stays != all || reaches != some))
				fail_msg("%s is misjudged under %s", text,
					 prefix);
			odd_but_granted += !simple && stays;
			odd_but_spared += !simple && !reaches;
		}
	}
	/* Refusing whatever looks odd would pass the checks above. */
	assert_true(odd_but_granted > TRIALS / 4);
	assert_true(odd_but_spared > TRIALS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_reading_contradicts_a_verdict),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
