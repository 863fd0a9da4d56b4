/* The command's world: user and network namespaces, and a mount namespace for its resolv.conf. */
#include "namespaces.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include <linux/ipv6.h>

#include "common/cli.h"
#include "common/fd.h"

#define RESOLV_CONF "/etc/resolv.conf"

static bool write_file(const char *path, const char *text)
{
	auto_fd fd = open(path, O_WRONLY | O_CLOEXEC);

	return fd >= 0 && write(fd, text, strlen(text)) >= 0;
}

static bool network_ioctl(int family, unsigned long request, void *argument)
{
	auto_fd fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	return fd >= 0 && ioctl(fd, request, argument) == 0;
}

/* The host's servers may be on its loopback, so the stack forwards; the rest of the file stays. */
static char *compose_resolv_conf(const char *server)
{
	g_autofree char *hosts = NULL;
	g_auto(GStrv) lines = NULL;
	GString *text = g_string_new(NULL);

	g_string_printf(text, "nameserver %s\n", server);
	lines = g_strsplit(g_file_get_contents(RESOLV_CONF, &hosts, NULL, NULL) ? hosts : "", "\n",
			   -1);
	for (GStrv line = lines; *line; line++)
		if (*g_strstrip(*line) && !g_str_has_prefix(*line, "nameserver"))
			g_string_append_printf(text, "%s\n", *line);
	return g_string_free(text, FALSE);
}

static void replace_resolv_conf(const char *server)
{
	g_autofree char *text = compose_resolv_conf(server), *path = NULL;
	int fd = g_file_open_tmp("b4ns-run.XXXXXX", &path, NULL);

	if (fd < 0 || !write_file(path, text) || mount(path, RESOLV_CONF, NULL, MS_BIND, NULL) < 0)
		cli_say(B4NS_LOG_WARNING, "DNS may not work: cannot replace %s: %s", RESOLV_CONF,
			g_strerror(errno));
	if (fd >= 0) {
		unlink(path);
		close(fd);
	}
}

void namespaces_enter(enum stack stack)
{
	g_autofree char *uid_map = g_strdup_printf("0 %u 1", geteuid());
	g_autofree char *gid_map = g_strdup_printf("0 %u 1", getegid());
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };

	if (unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWNS) < 0 ||
	    !write_file("/proc/self/setgroups", "deny") ||
	    !write_file("/proc/self/uid_map", uid_map) ||
	    !write_file("/proc/self/gid_map", gid_map) ||
	    !network_ioctl(AF_INET, SIOCSIFFLAGS, &loopback))
		cli_die(EXIT_OWN_FAILURE,
			"cannot make a user namespace: %s; check the sysctls user.max_user_namespaces "
			"and kernel.*userns*, and on Ubuntu the AppArmor profile that b4ns-run(1) names",
			g_strerror(errno));
	/* The link has no neighbours, and the check would hold IPv6 up for a second or two. */
	write_file("/proc/sys/net/ipv6/conf/default/accept_dad", "0");
	if (stack == STACK_SLIRP4NETNS)
		write_file("/proc/sys/net/ipv6/conf/default/accept_ra", "0");
	if (stack != STACK_NONE)
		replace_resolv_conf(stack == STACK_PASTA ? PASTA_DNS : SLIRP4NETNS_DNS);
}

/* slirp4netns leaves IPv6 to router advertisements, which come too late for a short command. */
void namespaces_finish(enum stack stack)
{
	int link = (int)if_nametoindex("tap0");
	struct in6_ifreq address = { .ifr6_prefixlen = 64, .ifr6_ifindex = link };
	struct in6_rtmsg route = { .rtmsg_flags = RTF_UP | RTF_GATEWAY, .rtmsg_ifindex = link };

	if (stack != STACK_SLIRP4NETNS)
		return;
	inet_pton(AF_INET6, "fd00::100", &address.ifr6_addr);
	inet_pton(AF_INET6, "fd00::2", &route.rtmsg_gateway);
	if (network_ioctl(AF_INET6, SIOCSIFADDR, &address))
		network_ioctl(AF_INET6, SIOCADDRT, &route);
}
