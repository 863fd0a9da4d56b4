/* What crun looks up in a seccomp plugin. It installs no header, so the layout is repeated here. */
#pragma once

#include <linux/seccomp.h>
#include <stddef.h>

struct plugin_facts {
	const char *state_folder, *id, *bundle, *config_file;
};

enum plugin_outcome {
	PLUGIN_NOT_MINE = 0,
	PLUGIN_ANSWERS_ITSELF = 2,
};

/* But for the first, these return 0 or a negative errno, on which crun gives the container up. */
int run_oci_seccomp_notify_version(void);
int run_oci_seccomp_notify_start(void **data, const struct plugin_facts *facts, size_t size);
int run_oci_seccomp_notify_handle_request(void *data, struct seccomp_notif_sizes *sizes,
					  struct seccomp_notif *request,
					  struct seccomp_notif_resp *response, int notify_fd,
					  int *outcome);
int run_oci_seccomp_notify_stop(void *data);
