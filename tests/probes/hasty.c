/* Sends a datagram to the LAN as its very first act, and prints whether a firewall has refused it.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>

int main(void)
{
	struct sockaddr_in lan = { AF_INET, htons(9), { inet_addr("192.168.1.1") } };
	ssize_t sent = sendto(socket(AF_INET, SOCK_DGRAM, 0), "", 0, 0, (struct sockaddr *)&lan,
			      sizeof(lan));

	puts(sent < 0 && errno == EPERM ? "EPERM" : "not refused");
	return 0;
}
