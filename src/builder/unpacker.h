/*
 * The process that parses and decompresses archives. It is jailed, and can open
 * no file: it reads its standard input, and writes to its standard output each
 * entry, followed by the contents if it is a file.
 */
#pragma once

#define UNPACKER_ARGUMENT "--unpack"

/* Returns the exit status. */
int unpacker_main(void);
