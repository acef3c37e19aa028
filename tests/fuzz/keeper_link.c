/* What a hostile guest may send to a keeper with three processes. */
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "fuzz/stream.h"
#include "keeper/link.h"

#define INPUT "some input"

/* Requires of the link what its header promises. */
struct client {
	struct link_process *process;
	const struct guest_command *command;
	bool impatient; /* frees the process at its first output */
	bool exited;
	size_t held[STREAM_COUNT], input_taken;
};

static void on_output(void *owner, enum guest_stream stream, struct slice data)
{
	struct client *c = owner;

	REQUIRE(c->process != NULL && guest_command_writes(c->command, stream));
	c->held[stream] += data.len;
	REQUIRE(c->held[stream] <= GUEST_WINDOW);
	if (c->impatient)
		link_process_free(TAKE(c->process));
	else if (stream == STREAM_STDOUT)
		link_output_taken(c->process, stream,
				  TAKE_LEAVING(c->held[stream], 0));
}

static void on_input_taken(void *owner, size_t n)
{
	struct client *c = owner;

	REQUIRE(c->process != NULL && n <= strlen(INPUT) - c->input_taken);
	c->input_taken += n;
}

static void on_modes(void *owner, uint8_t modes)
{
	const struct client *c = owner;

	REQUIRE(c->process != NULL && guest_command_has_terminal(c->command));
	REQUIRE((modes & ~MODES_USUAL) == 0);
}

static void on_exited(void *owner, const struct link_exit *exit)
{
	struct client *c = owner;

	REQUIRE(c->process != NULL && !c->exited);
	REQUIRE(exit->status >= 0 && exit->status <= 255);
	REQUIRE(strlen(exit->cause) < sizeof(exit->cause));
	c->exited = true;
}

static void on_done(void *owner)
{
	struct client *c = owner;

	REQUIRE(c->process != NULL && c->exited);
	link_process_free(TAKE(c->process));
}

static void on_usage(void *arg, UNUSED const struct guest_usage *usage)
{
	unsigned *answers = arg;

	REQUIRE(++*answers == 1);
}

static void on_close(void *owner, const struct err *e)
{
	bool *closed = owner;

	REQUIRE(e != NULL && !*closed);
	*closed = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct link_ops ops = {on_close};
	static const struct link_process_ops process_ops = {
		on_output, on_input_taken, on_modes, on_exited, on_done};
	char *argv[] = {(char *)"true", NULL};
	struct guest_command piped = {
		argv, .stdio = {STDIO_PIPE, STDIO_PIPE, STDIO_PIPE}};
	struct guest_command typed = {argv, .stdio = {STDIO_TERMINAL}};
	struct client clients[] = {{.command = &piped},
				   {.command = &typed},
				   {.command = &piped, .impatient = true}};
	struct slice rest = slice_of(data, size);
	struct loop *loop = loop_new();
	bool closed = false;
	unsigned answers = 0;
	struct err e;
	int ends[2];

	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	struct link *link = link_new(loop, ends[0], &ops, &closed);
	link_trust(link, S("bundle"));
	link_expect_life(link, UINT32_MAX);
	link_measure(link, on_usage, &answers);
	for (size_t i = 0; i < ARRAY_LEN(clients); i++) {
		REQUIRE(link_spawn(link, clients[i].command, &process_ops,
				   &clients[i], &clients[i].process, &e) == 0);
		link_input(clients[i].process, S(INPUT));
	}
	while (!closed) {
		stream_feed(ends[1], &rest);
		loop_poll(loop);
	}
	for (size_t i = 0; i < ARRAY_LEN(clients); i++)
		link_process_free(clients[i].process);
	link_free(link);
	loop_free(loop);
	close(ends[1]);
	return 0;
}
