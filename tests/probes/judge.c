/*
 * Asks the firewall interpreter about flows in this network namespace. Each line of input is
 *   QUESTION CLIENT LINK PORT SERVER LINK PORT MASQUERADE
 * with "-" for what there is none of, and the answer is a line with a set of enum outcome.
 */
#include <fcntl.h>
#include <net/if.h>
#include <stdio.h>

#include "network/firewall.h"

static void ignore(G_GNUC_UNUSED void *data)
{
}

static const struct link *parse_link(const char *name, struct link *link)
{
	*link = (struct link){ .ifindex = (int)if_nametoindex(name) };
	g_strlcpy(link->name, name, sizeof(link->name));
	return link->ifindex ? link : NULL;
}

static struct endpoint parse_end(char **words, struct link *links)
{
	struct endpoint end = { .link = parse_link(words[1], links),
				.port = parse_link(words[2], links + 1) };

	g_assert_true(address_parse(words[0], &end.address));
	end.is_own = !end.link;
	return end;
}

int main(void)
{
	struct loop *loop = loop_new(ignore, NULL);
	struct legacy_looks *looks = legacy_looks_new();
	int namespace = open("/proc/self/ns/net", O_RDONLY);
	struct firewall *firewall;
	struct firewall_fds fds;
	char line[512];

	firewall_open(&fds);
	firewall = firewall_new(loop, looks, namespace, &fds, ignore, NULL);
	while (fgets(line, sizeof(line), stdin)) {
		g_auto(GStrv) words = g_strsplit(g_strchomp(line), " ", 0);
		struct link links[4];
		struct path path;

		g_assert_cmpuint(g_strv_length(words), ==, 8);
		path = (struct path){ parse_end(words + 1, links),
				      parse_end(words + 4, links + 2) };
		ip_parse(words[7], &path.masquerade);
		firewall_read_events(firewall);
		firewall_poll_legacy(firewall, true);
		printf("%u\n", firewall_evaluate(firewall, &path, g_ascii_digit_value(*words[0])));
		fflush(stdout);
	}
	firewall_free(firewall);
	legacy_looks_free(looks);
	loop_free(loop);
	return 0;
}
