/* Properties of addresses, mappings and the decision. The seed is on the command line. */
#include <arpa/inet.h>

#include "network/stack-options.h"
#include "policy/decide.h"
#include "policy/mapping.h"
#include "policy/rewrite.h"
#include "policy/rules.h"

enum { ROUNDS = 20000 };

static struct in6_addr ip(const char *text)
{
	struct in6_addr parsed;

	g_assert_true(ip_parse(text, &parsed));
	return parsed;
}

static struct in6_addr random_ip(void)
{
	static const char *const edges[] = { "0.0.0.0",	    "127.0.0.1", "127.255.0.9",
					     "::",	    "::1",	 "fe80::1",
					     "169.254.1.1", "224.0.0.1", "ff02::1" };
	uint32_t words[4];

	if (g_test_rand_int_range(0, 4) == 0)
		return ip(edges[g_test_rand_int_range(0, G_N_ELEMENTS(edges))]);
	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		words[i] = (uint32_t)g_test_rand_int();
	return ip_from_bytes(g_test_rand_bit() ? AF_INET : AF_INET6, words);
}

static uint16_t random_port(void)
{
	return (uint16_t)g_test_rand_int_range(1, 65536);
}

static void test_sockaddr_round_trip(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		struct address address = { random_ip(), random_port() }, back;
		struct raw_address own = address_to_raw(&address, ip_family(&address.ip));
		struct raw_address wide = address_to_raw(&address, AF_INET6);

		g_assert_true(address_from_sockaddr(&own.any, own.length, &back));
		g_assert_true(address_equal(&address, &back));
		g_assert_true(address_from_sockaddr(&wide.any, 24, &back));
		g_assert_true(address_equal(&address, &back));
		g_assert_false(address_from_sockaddr(&wide.any, 23, &back));
		g_assert_false(address_from_sockaddr(&own.any, 15, &back));
	}
}

static void test_subnets_follow_their_bits(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		struct in6_addr base = random_ip(), other = base;
		int family = ip_family(&base), width = family == AF_INET ? 32 : 128;
		int bits = g_test_rand_int_range(0, width + 1),
		    flipped = g_test_rand_int_range(0, width);
		char text[INET6_ADDRSTRLEN];
		g_autofree char *cidr = NULL, *again = NULL;
		struct subnet subnet, reread;

		inet_ntop(family, &base.s6_addr[16 - width / 8], text, sizeof(text));
		cidr = g_strdup_printf("%s/%d", text, bits);
		g_assert_null(subnet_parse(cidr, &subnet));
		other.s6_addr[(128 - width + flipped) / 8] ^= (uint8_t)(0x80 >> flipped % 8);
		g_assert_true(subnet_contains(&subnet, &base));
		g_assert_cmpint(subnet_contains(&subnet, &other), ==, flipped >= bits);
		other = ip_loopback(family == AF_INET ? AF_INET6 : AF_INET);
		g_assert_false(subnet_contains(&subnet, &other));
		again = subnet_format(&subnet);
		g_assert_null(subnet_parse(again, &reread));
		g_assert_cmpmem(&subnet, sizeof(subnet), &reread, sizeof(reread));
	}
}

static void test_mappings_read_back(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		g_autoptr(GArray) parsed = g_array_new(FALSE, FALSE, sizeof(struct mapping));
		struct mapping first = { { random_ip(), random_port() }, random_port() };
		unsigned int more = (unsigned int)g_test_rand_int_range(0, 2000);
		g_autofree char *text = g_strdup_printf(
			"%s-%u:%u-%u%s", address_format(&first.host).text, first.host.port + more,
			first.container_port, first.container_port + more, i % 2 ? "/tcp" : "");
		bool fits = MAX(first.host.port, first.container_port) + more <= UINT16_MAX;

		g_assert_cmpint(mapping_parse(text, parsed) == NULL, ==, fits);
		g_assert_cmpuint(parsed->len, ==, fits ? more + 1 : 0);
		first.host.port += more;
		first.container_port += more;
		if (fits)
			g_assert_true(mapping_equal(&g_array_index(parsed, struct mapping, more),
						    &first));
	}
}

/* The host listener takes just what both the mapping and the program's listener would. */
static void test_placing_never_widens(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		struct mapping mapping = { { random_ip(), 8080 }, 80 };
		struct binding inside = { { random_ip(), 80 }, g_test_rand_bit() }, host;
		struct binding offered = { mapping.host, false };
		struct address arriving = { g_test_rand_bit() ? random_ip() : mapping.host.ip,
					    8080 };
		bool placed = mapping_place(&mapping, &inside, &host);

		g_assert_cmpint(placed && binding_takes(&host, &arriving), ==,
				binding_takes(&offered, &arriving) &&
					binding_takes_family(&inside, ip_family(&arriving.ip)));
	}
}

static struct route random_route(void)
{
	return (struct route){ (enum route_kind)g_test_rand_int_range(0, 4),
			       g_test_rand_int_range(1, 4),
			       ip(g_test_rand_bit() ? "10.0.2.2" : "10.0.2.9") };
}

static struct hop random_hop(void)
{
	return (struct hop){ random_route(),
			     { 2, g_test_rand_bit(), random_route(), random_route() },
			     g_test_rand_bit() };
}

static void test_only_outside_is_switched(void)
{
	int switched = 0;

	for (int i = 0; i < 5 * ROUNDS; i++) {
		struct facts facts = {
			.destination = { random_ip(), random_port() },
			.ignored = g_test_rand_bit(),
			.filtered = g_test_rand_bit() ? B4NS_REASON_FIREWALL : 0,
			.inside = random_hop(),
			.engine =
				g_test_rand_bit() ? 0 : g_test_rand_int_range(0, B4NS_REASON_TUNNEL)
		};

		if (decide_outbound(&facts) != B4NS_REASON_NONE)
			continue;
		switched++;
		g_assert_false(ip_is_loopback(&facts.destination.ip) ||
			       ip_is_any(&facts.destination.ip));
		g_assert_false(facts.ignored || facts.filtered);
		g_assert_cmpint(facts.inside.route.ifindex, ==, 2);
		g_assert_true(
			facts.inside.route.kind == ROUTE_GATEWAY ||
			(facts.inside.route.kind == ROUTE_ON_LINK && facts.inside.mirrors_host));
		g_assert_false(facts.engine);
	}
	g_assert_cmpint(switched, >, 100);
}

static struct rule random_rule(const struct address *near)
{
	struct rule rule = { { near->ip, (unsigned int)g_test_rand_int_range(97, 129) },
			     { 0, UINT16_MAX },
			     g_test_rand_bit() };

	rule.subnet.ip.s6_addr[15] ^= (uint8_t)g_test_rand_int_range(0, 4);
	if (g_test_rand_bit()) {
		rule.ports.first = (uint16_t)g_test_rand_int_range(1, near->port + 1);
		rule.ports.last = (uint16_t)g_test_rand_int_range(rule.ports.first, 65536);
	}
	return rule;
}

static bool denies(const GArray *rules, const struct address *address, const GArray *networks)
{
	g_autoptr(GArray) none = g_array_new(FALSE, FALSE, sizeof(struct alias));
	g_autoptr(GArray) clauses =
		rules_expand(rules, &(struct surroundings){ networks ? (GArray *)networks : none,
							    none, none, none });

	return clauses_find_denial(clauses, address, false);
}

/* Whatever networks a container has, "lan" denies what it did without them, but for those. */
static void test_lan_spares_own_networks(void)
{
	static const char *const private[] = { "10.0.0.0", "172.16.0.0", "192.168.0.0", "fd00::" };
	g_autoptr(GArray) rules = g_array_new(FALSE, TRUE, sizeof(struct rule));

	g_assert_null(rule_parse("LAN", (struct rule *)g_array_set_size(rules, 1)->data));
	for (int i = 0; i < ROUNDS / 10; i++) {
		g_autoptr(GArray) networks = g_array_new(FALSE, FALSE, sizeof(struct subnet));
		struct address address = { .port = random_port() };
		bool is_own = false;

		ip_parse(private[i % 4], &address.ip);
		address.ip.s6_addr16[7] = (uint16_t)g_test_rand_int();
		g_assert_true(denies(rules, &address, NULL));
		for (int k = g_test_rand_int_range(1, 5); k > 0; k--) {
			struct subnet own = { address.ip,
					      (unsigned int)g_test_rand_int_range(100, 129) };

			own.ip.s6_addr[g_test_rand_int_range(14, 16)] ^=
				1 << g_test_rand_int_range(0, 8);
			is_own |= subnet_contains(&own, &address.ip);
			g_array_append_val(networks, own);
		}
		g_assert_cmpint(denies(rules, &address, networks), ==, !is_own);
	}
}

/* Neither their order nor a trip through text changes what rules say, and the narrowest wins. */
static void test_rules(void)
{
	for (int i = 0; i < ROUNDS / 10; i++) {
		g_autoptr(GArray) rules = g_array_new(FALSE, FALSE, sizeof(struct rule));
		g_autoptr(GArray) reread = g_array_new(FALSE, FALSE, sizeof(struct rule));
		struct address address = { random_ip(), random_port() };
		struct rule exact = { { address.ip, 128 }, { address.port, address.port } };

		for (int k = g_test_rand_int_range(0, 6); k > 0; k--) {
			struct rule rule = random_rule(&address), back = { .allows = rule.allows };
			g_autofree char *text = rule_format(&rule);

			g_assert_null(rule_parse(text, &back));
			g_array_append_val(rules, rule);
			g_array_prepend_val(reread, back);
		}
		g_assert_cmpint(denies(rules, &address, NULL), ==, denies(reread, &address, NULL));
		g_array_append_val(rules, exact);
		g_assert_true(denies(rules, &address, NULL));
	}
}

static void test_services_round_trip(void)
{
	for (int i = 0; i < ROUNDS / 10; i++) {
		struct address from = { random_ip(), random_port() },
			       to = { random_ip(), random_port() };
		g_autofree char *text = g_strconcat(address_format(&from).text, "=",
						    address_format(&to).text, NULL);
		g_autoptr(rewrite_t) service = NULL;
		g_autofree char *again = NULL;
		bool fit = !ip_is_any(&from.ip) && ip_is_routable(&to.ip) &&
			   ip_family(&from.ip) == ip_family(&to.ip);

		g_assert_cmpint(rewrite_parse_service(text, &service) == NULL, ==, fit);
		again = fit ? rewrite_format(service) : g_strdup(text);
		g_assert_cmpstr(again, ==, text);
	}
}

static bool diverts(const char *command, const char *destination)
{
	g_auto(GStrv) argv = g_strsplit(command, " ", -1);
	struct stack_options options;
	const char *target;

	g_assert_true(stack_options_parse(argv, &options, &target));
	g_assert_cmpstr(target, ==, "7");
	return stack_options_divert(&options, &(struct tuple){ { ip(destination), 80 } });
}

/* These are newer than the pasta that the other tests may find. */
static void test_newer_stack_options(void)
{
	g_assert_true(diverts("pasta --map-host-loopback 192.0.2.9 7", "192.0.2.9"));
	g_assert_false(diverts("pasta --map-host-loopback 192.0.2.9 7", "192.0.2.8"));
	g_assert_true(diverts("/bin/pasta.avx2 --map-g=2001:db8::9 --netns 7", "2001:db8::9"));
	g_assert_false(diverts("pasta --map-guest-addr none --no-splice -Hx 7", "192.0.2.9"));
	g_assert_true(diverts("pasta --splice-only 7", "192.0.2.9"));
	g_assert_true(diverts("pasta --not-invented-yet 7", "192.0.2.9"));
	g_assert_true(diverts("slirp4netns -c 7 tap0", "2001:db8::9"));
}

static void test_rootlesskit_options(void)
{
#define GVISOR "/bin/rootlesskit --state-dir=7 --net gvisor-tap-vsock "
	char *other[] = { "rootlesskit", "--net=vpnkit", "sh", "--net=gvisor-tap-vsock", NULL };

	g_assert_false(
		diverts(GVISOR "--copy-up /etc --pidns dockerd --debug=1 -H x", "192.0.2.9"));
	g_assert_true(diverts(GVISOR "dockerd", "2001:db8::9"));
	g_assert_true(diverts(GVISOR "--cidr=10.9.0.0/24 dockerd", "10.0.2.1"));
	g_assert_true(diverts(GVISOR "--not-invented-yet dockerd", "192.0.2.9"));
	g_assert_false(
		stack_options_parse(other, &(struct stack_options){ 0 }, &(const char *){ 0 }));
}

static void test_harmless_words_hide_no_option(void)
{
	static const char *const harmless[] = { "-q",	       "-dm1500",  "-m 1500",
						"--mt 1500",   "--config", "-S -4",
						"--search=--", "-qt none", "--no-dhcp" };
	static const char *const diverting[] = {
		"-6", "-q6d", "--ipv6", "-o192.0.2.1", "--outbound 192.0.2.1", "--outbound-if4=wg0"
	};

	for (int i = 0; i < ROUNDS / 20; i++) {
		g_autoptr(GString) command = g_string_new("pasta");
		int place = g_test_rand_int_range(0, 10);

		for (int j = 0; j < 5; j++)
			g_string_append_printf(
				command, " %s",
				j == place ?
					diverting[g_test_rand_int_range(0,
									G_N_ELEMENTS(diverting))] :
					harmless[g_test_rand_int_range(0, G_N_ELEMENTS(harmless))]);
		g_string_append(command, " 7");
		g_assert_cmpint(diverts(command->str, "198.51.100.1"), ==, place < 5);
		g_assert_false(diverts(command->str, "2001:db8::9"));
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/address/round-trip", test_sockaddr_round_trip);
	g_test_add_func("/address/subnets", test_subnets_follow_their_bits);
	g_test_add_func("/mapping/text", test_mappings_read_back);
	g_test_add_func("/mapping/place", test_placing_never_widens);
	g_test_add_func("/decide/outside", test_only_outside_is_switched);
	g_test_add_func("/stack/newer", test_newer_stack_options);
	g_test_add_func("/stack/rootlesskit", test_rootlesskit_options);
	g_test_add_func("/stack/words", test_harmless_words_hide_no_option);
	g_test_add_func("/rules", test_rules);
	g_test_add_func("/lan", test_lan_spares_own_networks);
	g_test_add_func("/services", test_services_round_trip);
	return g_test_run();
}
