/* What one container may cost. bypass4netns(1) states these under LIMITS. */
#pragma once

enum {
	MAX_CHANNELS = 1024,  /* filters: the first process and each live exec */
	MAX_HELD = 4096,      /* calls that wait for their answer */
	MAX_HELPERS = 256,    /* of those, the ones that have a process */
	MAX_RECORDS = 131056, /* sockets that we remember something about */
	MAX_LISTENERS = 8192,
	MAX_RELAYS = 16384,
	MAX_QUEUED = 1024, /* clients of one port that we have accepted and the program has not */
	MAX_FLOWS = 1024,  /* clients of its relayed UDP ports; and as many proxies */
	/* After this such a client, or a proxy socket, is forgotten. */
	FLOW_IDLE_US = 120 * 1000 * 1000,
	MAX_PROBES = 512, /* addresses whose answers are kept */
	MAX_ADDRESSES = 16,
	MAX_NETWORKS = 64,     /* addresses whose subnets deny=lan spares */
	MAX_TASKS = 64,	       /* threads whose handles are cached */
	MAX_FDINFOS = 128,     /* and files of /proc that stay open for them */
	MAX_SCANNED = 131072,  /* descriptors looked at in one search */
	MAX_ROUTES = 4096,     /* cached answers; also the entries read from one netlink dump */
	MAX_SEND = 256 * 1024, /* bytes copied for one send that we make for the caller */
};
