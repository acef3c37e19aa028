/*
 * What a host's name says about the AWS service behind it. The guest chooses
 * the name, and anyone can have a server of their own under amazonaws.com.
 */
#pragma once

#include "base/slice.h"

struct aws_host {
	struct slice service, region; /* as signed; empty if it does not say */
	bool is_amazons;	      /* the domain */
	bool is_endpoint; /* and AWS alone sees what is sent to it */
};

/* The result borrows from the name, which is normalised. */
struct aws_host aws_host_read(struct slice name);
