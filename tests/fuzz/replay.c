/* Runs a harness on each file of a corpus folder, without libFuzzer. */
#include <dirent.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/mem.h"
#include "fuzz/fuzz.h"

static void replay(int dir, const char *name)
{
	AUTO(buf_fini) struct buf input = buf_new(16 * MIB);
	struct err e;

	if (file_read(dir, name, &input, &e) < 0) {
		log_say("%s", e.text);
		exit(1);
	}
	/* Of the exact size, so that reading past the end is caught. */
	AUTO(freep) uint8_t *exact = xmalloc(buf_len(&input));
	memcpy(exact, input.mem, buf_len(&input));
	LLVMFuzzerTestOneInput(exact, buf_len(&input));
}

int main(int argc, char **argv)
{
	DIR *corpus = argc == 2 ? opendir(argv[1]) : NULL;
	unsigned count = 0;

	if (corpus == NULL) {
		log_say("usage: %s CORPUS-FOLDER", argv[0]);
		return 2;
	}
	for (struct dirent *entry; (entry = readdir(corpus)) != NULL;) {
		if (entry->d_name[0] != '.') {
			replay(dirfd(corpus), entry->d_name);
			count++;
		}
	}
	closedir(corpus);
	printf("replayed %u inputs\n", count);
	return count > 0 ? 0 : 1;
}
