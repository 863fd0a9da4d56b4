#pragma once

#include <glib.h>

#include "bypass4netns.h"

enum { EXIT_USAGE = 2 };

/* The description and the value's name, for a GOptionEntry. */
#define CLI_PUBLISH_HELP \
	"Publish a port, or a range such as 8080-8089:80-89", "[IP:]HOST:CONTAINER[/tcp|/udp]"
#define CLI_IGNORE_HELP "Never switch connections to these subnets", "CIDR,..."
#define CLI_STRICT_HELP \
	"Guard against racing threads (auto: where that is needed)", "auto|always|never"
#define CLI_DENY_HELP                                                                \
	"Refuse traffic to these destinations; lan means private ones and the host", \
		"CIDR[:PORT[-LAST]],..."
#define CLI_ALLOW_HELP "Make exceptions to --deny and --default-deny", "CIDR[:PORT[-LAST]],..."
#define CLI_DEFAULT_DENY_HELP "Refuse every destination that is not allowed", NULL
#define CLI_SERVICE_HELP "Balance connections to an address over back ends", "VIP:PORT=IP:PORT,..."
#define CLI_REDIRECT_HELP "Connect a UNIX socket in an address's place", "IP:PORT=unix:PATH"
#define CLI_UDP_HELP "Switch connected and published UDP sockets; with all, others too", "all"
#define CLI_STANDALONE_HELP "Give a container with only lo a network; implies --udp=all", NULL
/* For the end of --help. */
#define CLI_UDP_WARNING                                                                  \
	"With --udp, a hostile program can reach UDP services on the host's loopback.\n" \
	"--udp=all and --standalone also slow every sendmsg, on TCP sockets too.\n"

/* Handles --help and --version, and exits with EXIT_USAGE on a bad flag. Frees parser. */
void cli_parse(GOptionContext *parser, int *argc, char ***argv);
/* The same, but flags may follow arguments. */
void cli_parse_anywhere(GOptionContext *parser, int *argc, char ***argv);
/* Applies each value to the config, or exits: with EXIT_USAGE if it is the value's fault. */
void cli_configure(struct b4ns_config *config, const char *key, char *const *values, int failure);
/* Exits with failure if the kernel lacks something. */
struct b4ns_context *cli_new_context(int failure);

/* A copy in valid UTF-8, with each control character, C1 too, written out by a printf format. */
char *cli_escape_controls(const char *text, const char *format);
/* The same with \xNN: one line that cannot drive a terminal. */
char *cli_printable(const char *text);

/* From now on messages go to this file, with the time; fatal ones to stderr as well. */
int cli_log_to(const char *path);
/* A b4ns_log_fn. Whatever the message holds, it makes one line. */
void cli_log(enum b4ns_log_level level, const char *message, void *data);
void cli_log_with_time(int fd, enum b4ns_log_level level, const char *message);
void cli_say(enum b4ns_log_level level, const char *format, ...) G_GNUC_PRINTF(2, 3);
G_NORETURN void cli_die(int status, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* A supervisor needs as many descriptors as its containers' programs use. */
void cli_raise_file_limit(void);
/* $XDG_RUNTIME_DIR/bypass4netns.sock, or exits. */
char *cli_default_listener(void);
/* $XDG_RUNTIME_DIR/PROGRAM.sock, or NULL if that is not set. */
char *cli_socket_of(const char *program);
/* Makes the path absolute, or exits if no socket can have it. */
char *cli_check_listener(const char *path);
/* An engine's port mapping as a value for "publish". ip and protocol may be NULL or empty. */
char *cli_format_port(const char *ip, gint64 host, gint64 container, const char *protocol);
