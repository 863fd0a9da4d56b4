/* Where the records are. Those of peers are as the Go implementation has them. */
#pragma once

#define KEYS_FIRST "bypass4netns/"
#define KEYS_END "bypass4netns0"	     /* the first that is past them all */
#define KEYS_PEERS KEYS_FIRST "multinode/"   /* CONTAINER_IP:PORT -> HOST_IP:PORT */
#define KEYS_SERVICES KEYS_FIRST "services/" /* VIP:PORT -> IP:PORT,IP:PORT */

enum {
	MAX_KEY = 128,	    /* none of ours is as long */
	MAX_NOTED = 131072, /* keys that etcd can make us put in one set */
};
