/* A runtime's message gives the same result, in whatever pieces it comes. */
#include <glib.h>
#include <unistd.h>

#include "bypass4netns-oci.h"
#include "fuzz.h"

/* The first piece brings a descriptor. */
static void send_piece(int link, const uint8_t *data, size_t size, bool first)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &(struct iovec){ (void *)data, size },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = first ? sizeof(control) : 0 };

	memcpy(CMSG_DATA(&control.header), &link, sizeof(link));
	g_assert_cmpint(sendmsg(link, &message, 0), ==, size);
}

/* Returns the outcome as text. */
static char *receive(const uint8_t *data, size_t size, size_t piece)
{
	struct b4ns_oci_handover *handover;
	char *outcome = NULL;
	int link[2], result = 0;

	g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM, 0, link), ==, 0);
	g_assert_cmpint(b4ns_oci_handover_new(link[0], &handover, NULL), ==, 0);
	for (size_t at = 0; !result; at += piece) {
		if (at < size)
			send_piece(link[1], data + at, MIN(piece, size - at), at == 0);
		else
			shutdown(link[1], SHUT_WR);
		result = b4ns_oci_handover_receive(handover, &outcome);
	}
	g_assert_true((result < 0) == (outcome != NULL));
	if (result > 0) {
		const struct b4ns_oci_settings *settings = b4ns_oci_handover_get_settings(handover);
		g_autofree char *words = g_strjoinv(" ", (GStrv)b4ns_oci_settings_list(settings));

		g_assert_cmpint(b4ns_oci_handover_get_notify_fd(handover), >=, 0);
		g_assert_cmpint(b4ns_oci_handover_get_pid(handover), >=, 0);
		outcome = g_strconcat(b4ns_oci_handover_get_id(handover), " ", words, NULL);
	}
	b4ns_oci_handover_free(handover);
	close(link[0]);
	close(link[1]);
	return outcome;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *large = receive(data, size, 8192), *small = receive(data, size, 7);

	g_assert_cmpstr(large, ==, small);
	return 0;
}
