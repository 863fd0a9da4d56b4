/*
 * Writes the classic BPF program that picks a socket in a group. Sockets that are exempt are known
 * by their hop limit, which is the only mark on a packet that needs no privilege and has no effect.
 */
#include "ports/steer.h"

#include <linux/filter.h>

#include "datagrams/sources.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/sock.h"

enum { EXEMPT_HOPS = 213, IP_WORDS = 4, WORD_BITS = 32 };
/* The program's scratch memory. Addresses are laid out as in struct in6_addr. */
enum { SOURCE = 0, DESTINATION = IP_WORDS };

struct header {
	int family;
	int first_word;
	int hops, source, destination, size; /* offsets */
};

static const struct header ipv4 = { AF_INET, 3, 8, 12, 16, 20 };
static const struct header ipv6 = { AF_INET6, 0, 7, 8, 24, 40 };

static void branch(GArray *code, uint16_t operation, uint32_t value, int if_true, int if_false)
{
	struct sock_filter instruction = { operation, (uint8_t)if_true, (uint8_t)if_false, value };

	g_array_append_val(code, instruction);
}

static void emit(GArray *code, uint16_t operation, uint32_t value)
{
	branch(code, operation, value, 0, 0);
}

static void load(GArray *code, uint16_t size, int offset)
{
	emit(code, BPF_LD | size | BPF_ABS, (uint32_t)offset);
}

/* Each comparison from there on that fails goes to the next instruction to be emitted. */
static void end_comparisons(GArray *code, guint from)
{
	for (guint i = from; i < code->len; i++) {
		struct sock_filter *instruction = &g_array_index(code, struct sock_filter, i);

		if (instruction->code == (BPF_JMP | BPF_JEQ | BPF_K) && !instruction->jf)
			instruction->jf = (uint8_t)(code->len - i - 1);
	}
}

static void compare(GArray *code, const struct header *header, int memory,
		    const struct subnet *subnet)
{
	for (int word = header->first_word; word * WORD_BITS < (int)subnet->bits; word++) {
		int open_bits = MAX(0, (word + 1) * WORD_BITS - (int)subnet->bits);

		emit(code, BPF_LD | BPF_MEM, (uint32_t)(memory + word));
		if (open_bits)
			emit(code, BPF_ALU | BPF_RSH | BPF_K, (uint32_t)open_bits);
		emit(code, BPF_JMP | BPF_JEQ | BPF_K,
		     ntohl(subnet->ip.s6_addr32[word]) >> open_bits);
	}
}

static void compare_exempt(GArray *code, const struct header *header)
{
	load(code, BPF_W, SKF_AD_OFF + SKF_AD_IFINDEX);
	emit(code, BPF_JMP | BPF_JEQ | BPF_K, LOOPBACK_IFINDEX);
	load(code, BPF_B, SKF_NET_OFF + header->hops);
	emit(code, BPF_JMP | BPF_JEQ | BPF_K, EXEMPT_HOPS);
}

static void load_addresses(GArray *code, const struct header *header)
{
	for (int word = header->first_word; word < IP_WORDS; word++) {
		int offset = SKF_NET_OFF + (word - header->first_word) * (int)sizeof(uint32_t);

		load(code, BPF_W, offset + header->destination);
		emit(code, BPF_ST, (uint32_t)(DESTINATION + word));
		load(code, BPF_W, offset + header->source);
		emit(code, BPF_ST, (uint32_t)(SOURCE + word));
	}
}

/* Leaves in X the program's socket for this caller, who must get the same one each time. */
static void pick_theirs(GArray *code, const struct header *header, const struct steering *steering)
{
	emit(code, BPF_LDX | BPF_MEM, SOURCE + IP_WORDS - 1);
	load(code, BPF_H, SKF_NET_OFF + header->size); /* the source port */
	emit(code, BPF_ALU | BPF_XOR | BPF_X, 0);
	emit(code, BPF_ALU | BPF_MUL | BPF_K, 0x9e3779b1);
	emit(code, BPF_ALU | BPF_RSH | BPF_K, WORD_BITS / 2);
	emit(code, BPF_ALU | BPF_MOD | BPF_K, steering->theirs);
	branch(code, BPF_JMP | BPF_JGE | BPF_K, steering->ours, 0, 1);
	emit(code, BPF_ALU | BPF_ADD, 1);
	emit(code, BPF_MISC | BPF_TAX, 0);
}

static void return_theirs(GArray *code)
{
	emit(code, BPF_MISC | BPF_TXA, 0);
	emit(code, BPF_RET | BPF_A, 0);
}

static void check_sources(GArray *code, const struct header *header,
			  const struct steering *steering)
{
	static const struct subnet link_local = { { { { 0xfe, 0x80 } } }, 10 };
	guint start = code->len;

	/* These ask the one such address of their link, and are answered from it. */
	if (header == &ipv6) {
		compare(code, header, SOURCE, &link_local);
		return_theirs(code);
		end_comparisons(code, start);
	}
	for (guint i = 0; i < steering->sources->len; i++) {
		const struct source_rule *rule =
			&g_array_index(steering->sources, struct source_rule, i);
		guint matched;

		if (ip_family(&rule->to.ip) != header->family)
			continue;
		start = code->len;
		compare(code, header, SOURCE, &rule->to);
		matched = code->len;
		compare(code, header, DESTINATION,
			&(struct subnet){ rule->source, IP_WORDS * WORD_BITS });
		return_theirs(code);
		end_comparisons(code, matched);
		emit(code, BPF_RET | BPF_K, steering->ours);
		end_comparisons(code, start);
	}
	emit(code, BPF_RET | BPF_K, steering->ours);
}

static void write_steering(GArray *code, const struct header *header, const void *data)
{
	const struct steering *steering = data;
	struct subnet loopback = { ip_loopback(header->family), header == &ipv4 ? 104 : 128 };
	guint start;

	if (!steering->theirs) {
		emit(code, BPF_RET | BPF_K, steering->ours);
		return;
	}
	load_addresses(code, header);
	pick_theirs(code, header, steering);
	start = code->len;
	compare_exempt(code, header);
	return_theirs(code);
	end_comparisons(code, start);

	start = code->len;
	if (!steering->takes_all)
		compare(code, header, SOURCE, &loopback);
	emit(code, BPF_RET | BPF_K, steering->ours);
	end_comparisons(code, start);
	if (steering->sources)
		check_sources(code, header, steering);
	else
		return_theirs(code);
}

static void write_filter(GArray *code, const struct header *header, G_GNUC_UNUSED const void *data)
{
	guint start = code->len;

	compare_exempt(code, header);
	emit(code, BPF_RET | BPF_K, 0);
	end_comparisons(code, start);
	emit(code, BPF_RET | BPF_K, UINT32_MAX);
}

static int attach(int fd, int option, void (*write)(GArray *, const struct header *, const void *),
		  const void *data)
{
	g_autoptr(GArray) code = g_array_new(FALSE, FALSE, sizeof(struct sock_filter));
	struct sock_fprog program;
	guint jump;

	load(code, BPF_B, SKF_NET_OFF);
	branch(code, BPF_JMP | BPF_JSET | BPF_K, 0x20, 0, 1); /* set in version 6, not in 4 */
	jump = code->len;
	emit(code, BPF_JMP | BPF_JA, 0);
	write(code, &ipv4, data);
	g_array_index(code, struct sock_filter, jump).k = code->len - jump - 1;
	write(code, &ipv6, data);
	program = (struct sock_fprog){ (unsigned short)code->len, (void *)code->data };
	return or_errno(setsockopt(fd, SOL_SOCKET, option, &program, sizeof(program)));
}

int steer_attach(int fd, const struct steering *steering)
{
	int result = attach(fd, SO_ATTACH_REUSEPORT_CBPF, write_steering, steering);

	/* A long program may not fit into net.core.optmem_max. Relaying is always right. */
	if (result == -ENOMEM && steering->sources)
		result = attach(fd, SO_ATTACH_REUSEPORT_CBPF, write_steering,
				&(struct steering){ steering->ours, steering->theirs, true });
	return result;
}

void steer_exempt(int fd)
{
	sock_set_int(fd, IPPROTO_IP, IP_TTL, EXEMPT_HOPS);
	sock_set_int(fd, IPPROTO_IPV6, IPV6_UNICAST_HOPS, EXEMPT_HOPS);
}

void steer_recognize_exempt(int fd, bool udp)
{
	if (udp)
		attach(fd, SO_ATTACH_FILTER, write_filter, NULL);
	else
		sock_set_int(fd, IPPROTO_TCP, TCP_SAVE_SYN, 1);
}

bool steer_is_exempt(int fd)
{
	uint8_t syn[512] = { 0 };
	struct address local, peer;

	return getsockopt(fd, IPPROTO_TCP, TCP_SAVED_SYN, syn, &(socklen_t){ sizeof(syn) }) == 0 &&
	       syn[*syn & 0x20 ? ipv6.hops : ipv4.hops] == EXEMPT_HOPS &&
	       sock_get_local(fd, &local) && sock_get_peer(fd, &peer) &&
	       (ip_is_loopback(&local.ip) || ip_equal(&local.ip, &peer.ip));
}
