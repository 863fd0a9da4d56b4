/* bypass4netnsd: the same daemon, under the name and on the socket that nerdctl looks for. */
#include "daemon.h"

int main(int argc, char **argv)
{
	return daemon_main("bypass4netnsd",
			   "Gives the sockets of nerdctl's rootless containers the host's speed.",
			   argc, argv);
}
