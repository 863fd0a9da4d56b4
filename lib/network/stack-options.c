/*
 * The command lines of slirp4netns, pasta and RootlessKit, as far as they bear on the way out. We
 * cannot use getopt_long, because it keeps its state in globals. An option that is not listed here
 * may do anything, so it diverts everything.
 */
#include "network/stack-options.h"

#include <glib.h>
#include <string.h>

enum effect {
	DIVERTS_ALL,
	HARMLESS,
	DIVERTS_IPV4,
	DIVERTS_IPV6,
	DIVERTS_ITS_FAMILY, /* of the address that is its value */
	DIVERTS_TCP,
	DIVERTS_UDP,
	ENABLES_IPV6,
	KEEPS_GATEWAY,
	MAPS_LOOPBACK, /* these three are in the order of their meanings */
	MAPS_HOST,
	MAPS_RESOLVER,
	NAMES_TARGET,
	NAMES_DRIVER,
};

/* Options as getopt spells them: a ':' follows each that takes a value. */
struct group {
	enum effect effect;
	const char *letters, *names;
};

static const struct group slirp4netns_groups[] = {
	{ HARMLESS, "ce:r:m:a:",
	  "configure exit-fd: ready-fd: mtu: api-socket: cidr: disable-host-loopback netns-type: "
	  "userns-path: enable-sandbox create-sandbox enable-seccomp disable-dns macaddress: "
	  "target-type:" },
	{ ENABLES_IPV6, "6", "enable-ipv6" },
	{ DIVERTS_IPV4, "", "outbound-addr:" },
	{ DIVERTS_IPV6, "", "outbound-addr6:" },
	{ 0 },
};

static const struct group pasta_groups[] = {
	{ HARMLESS, "dqfel:c:I:P:m:a:n:M:g:i:D:S:H:t:u:T:U:",
	  "debug trace quiet foreground stderr log-file: log-size: stats: conf-path: runas: pid: "
	  "chroot-fallback userns: netns-only no-netns-quit ns-ifname: ns-mac-addr: mac-addr: mtu: "
	  "address: netmask: gateway: interface: config-net no-copy-routes no-copy-addrs dns: "
	  "dns-host: search: hostname: fqdn: dhcp-dns dhcp-search no-dhcp-dns no-dhcp-search "
	  "no-icmp no-dhcp no-dhcpv6 no-ndp no-ra no-splice freebind host-lo-to-ns-lo tcp-ports: "
	  "udp-ports: tcp-ns: udp-ns: repair-path:" },
	{ DIVERTS_ALL, "p:F:", "pcap: fd: splice-only" },
	{ DIVERTS_ITS_FAMILY, "o:", "outbound:" },
	{ DIVERTS_IPV4, "", "outbound-if4:" },
	{ DIVERTS_IPV6, "", "outbound-if6:" },
	{ DIVERTS_IPV4, "6", "ipv6-only" },
	{ DIVERTS_IPV6, "4", "ipv4-only" },
	{ DIVERTS_TCP, "", "no-tcp" },
	{ DIVERTS_UDP, "", "no-udp" },
	{ KEEPS_GATEWAY, "", "no-map-gw" },
	{ MAPS_LOOPBACK, "", "map-host-loopback:" },
	{ MAPS_HOST, "", "map-guest-addr:" },
	{ MAPS_RESOLVER, "", "dns-forward:" },
	{ NAMES_TARGET, "", "netns:" },
	{ 0 },
};

/* RootlessKit is itself the stack if its driver is gvisor-tap-vsock. That carries only IPv4. */
static const struct group rootlesskit_groups[] = {
	{ HARMLESS, "p:",
	  "debug mtu: cidr: ifname: disable-host-loopback copy-up: copy-up-mode: port-driver: "
	  "publish: source-ip-transparent source-ip-transparent-backend: pidns cgroupns utsns ipcns "
	  "detach-netns propagation: reaper: evacuate-cgroup2: subid-source: pasta-binary: "
	  "pesto-binary: slirp4netns-binary: slirp4netns-sandbox: slirp4netns-seccomp: "
	  "vpnkit-binary: lxc-user-nic-binary: lxc-user-nic-bridge:" },
	{ NAMES_DRIVER, "", "net:" },
	{ NAMES_TARGET, "", "state-dir:" },
	{ 0 },
};

struct meaning {
	enum effect effect;
	bool takes_value;
};

struct parser {
	const struct group *groups;
	char **word;
	struct stack_options *options;
	const char *named, *driver, *first_operand;
	bool has_ipv6;
};

static struct meaning find_letter(const struct group *group, char letter)
{
	for (; group->names && letter != ':'; group++) {
		const char *found = strchr(group->letters, letter);

		if (found)
			return (struct meaning){ group->effect, found[1] == ':' };
	}
	return (struct meaning){ DIVERTS_ALL };
}

/* An abbreviation that one version of the program takes may be ambiguous among all that we know. */
static struct meaning find_name(const struct group *group, const char *name, size_t length)
{
	struct meaning found = { DIVERTS_ALL };
	unsigned int count = 0;

	for (; group->names; group++) {
		g_auto(GStrv) names = g_strsplit(group->names, " ", -1);

		for (GStrv known = names; *known; known++) {
			struct meaning meaning = { group->effect, g_str_has_suffix(*known, ":") };

			if (strncmp(*known, name, length) != 0)
				continue;
			if (strcspn(*known, ":") == length)
				return meaning;
			found.effect = !count++ || found.effect == meaning.effect ? meaning.effect :
										    DIVERTS_ALL;
			found.takes_value |= meaning.takes_value;
		}
	}
	return found;
}

static void apply(struct parser *parser, enum effect effect, const char *value)
{
	struct stack_options *options = parser->options;
	struct in6_addr ip;
	bool is_ip = ip_parse(value, &ip),
	     maps = effect >= MAPS_LOOPBACK && effect <= MAPS_RESOLVER;

	if (maps && is_ip && options->mapped_count < MAX_MAPPED)
		options->mapped[options->mapped_count++] =
			(struct mapped){ ip, effect - MAPS_LOOPBACK };
	else if (effect == DIVERTS_ITS_FAMILY && is_ip)
		effect = ip_family(&ip) == AF_INET ? DIVERTS_IPV4 : DIVERTS_IPV6;
	else if (effect == DIVERTS_ITS_FAMILY || (maps && !g_str_equal(value, "none")))
		effect = DIVERTS_ALL;
	for (int ipv6 = 0; ipv6 < 2; ipv6++)
		for (int udp = 0; udp < 2; udp++)
			options->diverts[ipv6][udp] |=
				effect == DIVERTS_ALL ||
				effect == (ipv6 ? DIVERTS_IPV6 : DIVERTS_IPV4) ||
				effect == (udp ? DIVERTS_UDP : DIVERTS_TCP);
	options->keeps_gateway |= effect == KEEPS_GATEWAY && !parser->first_operand;
	parser->has_ipv6 |= effect == ENABLES_IPV6;
	if (effect == NAMES_TARGET)
		parser->named = value;
	if (effect == NAMES_DRIVER)
		parser->driver = value;
}

static const char *take_next(struct parser *parser)
{
	return parser->word[1] ? *++parser->word : "";
}

static void parse_name(struct parser *parser, const char *name)
{
	size_t length = strcspn(name, "=");
	struct meaning meaning = find_name(parser->groups, name, length);

	if (name[length])
		apply(parser, meaning.effect, name + length + 1);
	else
		apply(parser, meaning.effect, meaning.takes_value ? take_next(parser) : "");
}

static void parse_letters(struct parser *parser, const char *letters)
{
	for (; *letters; letters++) {
		struct meaning meaning = find_letter(parser->groups, *letters);

		if (meaning.takes_value) {
			apply(parser, meaning.effect, letters[1] ? letters + 1 : take_next(parser));
			return;
		}
		apply(parser, meaning.effect, "");
	}
}

bool stack_options_parse(char **argv, struct stack_options *options, const char **target)
{
	g_autofree char *program = g_path_get_basename(*argv ? *argv : "");
	bool is_pasta = g_str_has_prefix(program, "pasta"), ended = false;
	struct parser parser = { is_pasta ? pasta_groups : slirp4netns_groups, argv, options,
				 .has_ipv6 = is_pasta };

	*options = (struct stack_options){ is_pasta, g_str_has_suffix(program, "rootlesskit") };
	*target = NULL;
	if (options->is_rootlesskit)
		parser.groups = rootlesskit_groups;
	else if (!is_pasta && !g_str_has_prefix(program, "slirp4netns"))
		return false;
	/* RootlessKit's first operand begins the command that it runs. */
	while (!(options->is_rootlesskit && parser.first_operand) && *++parser.word) {
		const char *word = *parser.word;

		if (ended || word[0] != '-' || !word[1])
			parser.first_operand = parser.first_operand ? parser.first_operand : word;
		else if (g_str_equal(word, "--"))
			ended = true;
		else if (word[1] == '-')
			parse_name(&parser, word + 2);
		else
			parse_letters(&parser, word + 1);
	}
	if (!parser.has_ipv6)
		apply(&parser, DIVERTS_IPV6, "");
	*target = parser.named || options->is_rootlesskit ? parser.named : parser.first_operand;
	if (!options->is_rootlesskit)
		return true;
	/* This stands for the host's loopback, whatever --cidr says. */
	apply(&parser, MAPS_LOOPBACK, "10.0.2.1");
	return !g_strcmp0(parser.driver, "gvisor-tap-vsock");
}

bool stack_options_divert(const struct stack_options *options, const struct tuple *flow)
{
	for (unsigned int i = 0; i < options->mapped_count; i++)
		if (ip_equal(&options->mapped[i].ip, &flow->peer.ip))
			return true;
	return options->diverts[ip_family(&flow->peer.ip) == AF_INET6][flow->udp];
}
