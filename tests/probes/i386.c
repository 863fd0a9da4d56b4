/* Makes the calls of a 32-bit program, directly or through socketcall, from a 64-bit one. */
#include <linux/net.h>
#include <sys/mman.h>

#include "i386.h"
#include "probe.h"

/* Everything that the kernel is given a pointer to: it must lie below 4 GiB. */
static struct low {
	uint32_t args[6], header[7], piece[2], control[4];
	struct sockaddr_in address, name;
	socklen_t length;
	int value;
	char data[8];
} * low;

static bool multiplexed;

#define AT(member) ((uint32_t)(uintptr_t)&low->member)

static int call(uint32_t kind, const uint32_t args[6])
{
	static const int direct[] = {
		[SYS_BIND] = 361,	[SYS_CONNECT] = 362,	 [SYS_LISTEN] = 363,
		[SYS_SETSOCKOPT] = 366, [SYS_GETSOCKNAME] = 367, [SYS_SENDTO] = 369,
		[SYS_SENDMSG] = 370,	[SYS_ACCEPT4] = 364
	};

	if (!multiplexed)
		return enter(direct[kind], args);
	memcpy(low->args, args, sizeof(low->args));
	return enter(SOCKETCALL, (uint32_t[6]){ kind, AT(args) });
}

#define CALL(kind, fd, ...) call(kind, (uint32_t[6]){ (uint32_t)(fd), __VA_ARGS__ })

static void expect_echo(int fd)
{
	char echoed[5];

	EXPECT(recv(fd, echoed, 5, MSG_WAITALL) == 5 && !memcmp(echoed, "hello", 5));
	EXPECT(is_as_supervised(fd));
}

static void describe_message(uint32_t name, uint32_t control)
{
	const uint32_t header[] = {
		name, name ? 16 : 0, AT(piece), 1, control, control ? 16 : 0, 0
	};

	memcpy(low->header, header, sizeof(header));
	low->piece[0] = AT(data);
	low->piece[1] = 5;
}

static void connect_out(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0), ttl = 0;

	low->address = address_of(ECHO_ADDRESS, ECHO_PORT);
	low->value = 19;
	EXPECT(CALL(SYS_SETSOCKOPT, fd, IPPROTO_IP, IP_TTL, AT(value), 4) == 0);
	EXPECT(CALL(SYS_CONNECT, fd, AT(address), 16) == 0);
	EXPECT(CALL(SYS_SENDTO, fd, AT(data), 5) == 5);
	expect_echo(fd);
	EXPECT(!getsockopt(fd, IPPROTO_IP, IP_TTL, &ttl, &(socklen_t){ sizeof(ttl) }) && ttl == 19);

	fd = socket(AF_INET, SOCK_STREAM, 0);
	EXPECT(CALL(SYS_SENDTO, fd, AT(data), 5, MSG_FASTOPEN, AT(address), 16) == 5);
	expect_echo(fd);
	fd = socket(AF_INET, SOCK_STREAM, 0);
	describe_message(AT(address), 0);
	EXPECT(CALL(SYS_SENDMSG, fd, AT(header), MSG_FASTOPEN) == 5);
	expect_echo(fd);
}

static void pass_descriptor(void)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} control;
	char data[5];
	struct iovec piece = { data, sizeof(data) };
	struct msghdr message = { NULL, 0, &piece, 1, &control, sizeof(control) };
	int pair[2], ends[2], received;

	EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && pipe(ends) == 0);
	memcpy(low->control, (int[]){ 16, SOL_SOCKET, SCM_RIGHTS, ends[1] }, sizeof(low->control));
	describe_message(0, AT(control));
	EXPECT(CALL(SYS_SENDMSG, pair[0], AT(header)) == 5 && recvmsg(pair[1], &message, 0) == 5);
	memcpy(&received, CMSG_DATA(&control.header), sizeof(received));
	EXPECT(write(received, "x", 1) == 1 && read(ends[0], data, 1) == 1);
	low->control[3] = 999;
	EXPECT(CALL(SYS_SENDMSG, pair[0], AT(header)) == -EBADF);
}

static void serve(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr_in host = address_of("192.0.2.1", 8080);

	low->address = address_of("0.0.0.0", 80);
	low->length = sizeof(low->name);
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	EXPECT(CALL(SYS_BIND, fd, AT(address), 16) == 0 && CALL(SYS_LISTEN, fd, 5) == 0);
	/* pasta gives a container the host's address, so there this would stay inside. */
	if (!getenv("SELF"))
		EXPECT(connect(client, (struct sockaddr *)&host, sizeof(host)) == 0 &&
		       is_as_supervised(CALL(SYS_ACCEPT4, fd, AT(name), AT(length), 0)));
	EXPECT(CALL(SYS_GETSOCKNAME, fd, AT(name), AT(length)) == 0 &&
	       ntohs(low->name.sin_port) == 80);

	low->address = address_of("127.0.0.1", PRIVATE_PORT);
	shutdown(fd, SHUT_RDWR);
	EXPECT(CALL(SYS_SENDTO, fd, AT(data), 5, MSG_FASTOPEN, AT(address), 16) < 0 &&
	       !is_on_host(fd));
}

int main(int argc, char **argv)
{
	low = mmap(NULL, sizeof(*low), PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	EXPECT(argc > 1 && low != MAP_FAILED);
	multiplexed = strcmp(argv[1], "socketcall") == 0;
	strcpy(low->data, "hello");
	connect_out();
	pass_descriptor();
	if (argc > 2)
		serve();
	return 0;
}
