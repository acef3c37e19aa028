/*
 * What a terminal and the keeper of a named sandbox say to each other. Only the
 * keeper's own user may connect. A spec has a version, which serves for these
 * frames too, so the numbers of ASK and OVER never change.
 *
 *   ASK, ADMITTED, (the command runs), DONE, OVER
 *
 * OVER may come at any time. A keeper that hangs up before ADMITTED was ending,
 * and the terminal may start the sandbox again.
 */
#pragma once

enum join_request {
	/* A spec; descriptor: the terminal's standard error */
	JOIN_ASK = 1,
	/* u8 the command's status, and as text any cause */
	JOIN_DONE,
};

enum join_answer {
	/* u8 the status to exit with, and as text anything to say */
	JOIN_OVER = 1,
	/*
	 * Descriptor: a stream on which the keeper answers as a guest would
	 * (wire/guest.h), for one command.
	 */
	JOIN_ADMITTED,
};
