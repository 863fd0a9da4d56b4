/* bypass4netns: supervises the containers that OCI runtimes hand over. */
#include "daemon.h"

int main(int argc, char **argv)
{
	return daemon_main("bypass4netns", "Gives rootless containers' sockets the host's speed.",
			   argc, argv);
}
