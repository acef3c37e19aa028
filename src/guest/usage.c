#include "guest/usage.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"

#define SOCKETS_TEXT_MAX (16 * MIB)
#define FLAG_KERNEL_THREAD 0x00200000
#define STATE_ESTABLISHED "01"

/* As proc_pid_stat(5) numbers them. */
enum {
	FIELD_STATE = 3,
	FIELD_FLAGS = 9,
	FIELD_UTIME = 14, /* then stime, and both for reaped children */
	FIELD_CSTIME = 17,
	FIELD_THREADS = 20,
	FIELD_RSS = 24,
};

static struct slice next_word(struct slice *rest)
{
	*rest = slice_trim(*rest);
	return slice_cut(rest, ' ');
}

void usage_add_process(struct guest_usage *u, struct slice stat)
{
	uint64_t fields[FIELD_RSS + 1] = {0};

	while (slice_has(stat, ')'))
		slice_cut(&stat, ')');
	for (size_t i = FIELD_STATE; i < ARRAY_LEN(fields); i++)
		if (!slice_to_u64(next_word(&stat), UINT64_MAX, &fields[i]))
			fields[i] = 0;
	if (fields[FIELD_FLAGS] & FLAG_KERNEL_THREAD)
		return;
	for (size_t i = FIELD_UTIME; i <= FIELD_CSTIME; i++)
		u->cpu_usec +=
			fields[i] * (1000000 / (uint64_t)sysconf(_SC_CLK_TCK));
	u->tasks += fields[FIELD_THREADS];
	u->memory_bytes += fields[FIELD_RSS] * (uint64_t)getpagesize();
}

void usage_add_socket(struct guest_usage *u, struct slice line)
{
	struct slice words[4]; /* number, local, remote, state */

	for (size_t i = 0; i < ARRAY_LEN(words); i++)
		words[i] = next_word(&line);
	/* Its bytes are reversed. 127/8 and 169.254.0/24 are on this side. */
	struct slice peer = slice_cut(&words[2], ':');
	if (slice_eq(words[3], S(STATE_ESTABLISHED)) &&
	    !slice_ends(peer, S("7F")) && !slice_ends(peer, S("00FEA9")))
		u->connections++;
}

static void add_processes(struct guest_usage *u)
{
	DIR *proc = opendir("/proc");
	const struct dirent *entry;
	struct err ignored;

	if (proc == NULL)
		return;
	while ((entry = readdir(proc)) != NULL) {
		AUTO(buf_fini) struct buf text = buf_new(4 * KIB);
		char path[NAME_MAX + sizeof("/stat")];
		uint64_t pid = 0;

		snprintf(path, sizeof(path), "%s/stat", entry->d_name);
		if (slice_to_u64(slice_str(entry->d_name), UINT32_MAX, &pid) &&
		    file_read(dirfd(proc), path, &text, &ignored) == 0)
			usage_add_process(u, buf_slice(&text));
	}
	closedir(proc);
}

struct guest_usage usage_measure(void)
{
	AUTO(buf_fini) struct buf sockets = buf_new(SOCKETS_TEXT_MAX);
	struct guest_usage u = {0};
	struct err ignored;

	add_processes(&u);
	if (file_read(AT_FDCWD, "/proc/net/tcp", &sockets, &ignored) == 0)
		for (struct slice rest = buf_slice(&sockets); rest.len > 0;)
			usage_add_socket(&u, slice_cut(&rest, '\n'));
	return u;
}
