/* All that a runtime or a monitor needs for one container: a context, a listener and a profile. */
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "error.h"
#include "json.h"
#include "listener.h"

enum { LOW_NUMBERS = 64 };

struct b4ns_oci_supervisor {
	struct b4ns_context *context;
	struct b4ns_oci_listener *listener;
	char *config;
	int epoll;
};

/* A container whose profile names a listener has a supervisor already. */
static bool asks(const struct b4ns_oci_settings *settings, const char *text, size_t length)
{
	g_autoptr(JsonObject) root = json_read_object(text, length, NULL);
	const char *listener = json_find_string(root, PATH("linux", "seccomp", "listenerPath"));

	return !(listener && *listener) && !b4ns_oci_settings_opt_out(settings) &&
	       (*b4ns_oci_settings_list(settings) ||
		b4ns_oci_settings_check(settings, NULL, NULL) < 0);
}

/* The core library moves a program's epoll entry faster if it owns that descriptor's number. */
static int open_context(struct b4ns_context **context, char **error)
{
	int low[LOW_NUMBERS], count = 0, result;

	while (count < LOW_NUMBERS && (low[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
		count++;
	result = b4ns_context_new(context);
	while (count--)
		if (result < 0 || b4ns_context_give_fd(*context, low[count]) < 0)
			close(low[count]);
	if (result < 0)
		*error = b4ns_missing_feature() ?
				 g_strconcat("this system lacks ", b4ns_missing_feature(), NULL) :
				 g_strconcat("cannot start: ", g_strerror(-result), NULL);
	return result < 0 ? result : b4ns_context_set_alarm(*context, SIGRTMAX);
}

static int open_listener(struct b4ns_oci_supervisor *supervisor, const char *path, b4ns_log_fn log,
			 void *data, char **error)
{
	int result = b4ns_oci_listener_new(supervisor->context, NULL, path, log, data,
					   &supervisor->listener);

	if (result == 0 && ((supervisor->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
			    epoll_ctl(supervisor->epoll, EPOLL_CTL_ADD,
				      b4ns_oci_listener_get_fd(supervisor->listener),
				      &(struct epoll_event){ EPOLLIN }) < 0))
		result = -errno;
	if (result < 0)
		*error = g_strdup_printf("cannot listen on %s: %s", path, g_strerror(-result));
	return result;
}

static int add_traps(struct b4ns_oci_supervisor *supervisor, const char *text, size_t length,
		     const char *path, unsigned int levels, char **error)
{
	struct b4ns_oci_profile *profile = NULL;
	int result = b4ns_oci_profile_new_from_config(text, length, &profile, error);

	if (result >= 0)
		result = b4ns_oci_profile_add_traps(profile, path, levels, error);
	if (result >= 0) {
		b4ns_oci_profile_set_killable(profile, B4NS_OCI_KILLABLE_AUTO);
		result = b4ns_oci_profile_print_config(profile, text, length, &supervisor->config,
						       error);
	}
	b4ns_oci_profile_free(profile);
	return result;
}

static int prepare(struct b4ns_oci_supervisor *supervisor, struct b4ns_oci_settings *settings,
		   const char *text, size_t length, b4ns_log_fn log, void *data, char **error)
{
	const char *folder = g_getenv("XDG_RUNTIME_DIR");
	g_autofree char *path =
		g_strdup_printf("%s/bypass4netns-%d-%08x.sock", folder && *folder ? folder : "/tmp",
				getpid(), g_random_int());
	int result = open_context(&supervisor->context, error);
	struct b4ns_config *reserved;

	if (result == 0)
		result = b4ns_oci_settings_check(settings, supervisor->context, error);
	if (result == 0)
		result = open_listener(supervisor, path, log, data, error);
	if (result < 0)
		return result;
	b4ns_context_set_log(supervisor->context, B4NS_LOG_WARNING, log, data);
	reserved = b4ns_config_new(supervisor->context, NULL);
	listener_reserve(supervisor->listener, reserved);
	result = b4ns_oci_settings_apply(settings, supervisor->context, reserved, error);
	return result < 0 ? result :
			    add_traps(supervisor, text, length, path,
				      b4ns_config_fit_traps(reserved), error);
}

int b4ns_oci_supervisor_new(const char *text, size_t length, b4ns_log_fn log, void *data,
			    struct b4ns_oci_supervisor **supervisor, char **error)
{
	struct b4ns_oci_settings *settings = b4ns_oci_settings_new();
	g_autofree char *problem = NULL;
	int result = 0;

	*supervisor = NULL;
	b4ns_oci_settings_add_config(settings, text, length, NULL);
	if (asks(settings, text, length)) {
		*supervisor = g_new(struct b4ns_oci_supervisor, 1);
		**supervisor = (struct b4ns_oci_supervisor){ .epoll = -1 };
		result = prepare(*supervisor, settings, text, length, log, data, &problem);
	}
	b4ns_oci_settings_free(settings);
	if (result < 0)
		g_clear_pointer(supervisor, b4ns_oci_supervisor_free);
	if (result < 0 && error)
		*error = g_steal_pointer(&problem);
	return MIN(result, 0);
}

const char *b4ns_oci_supervisor_get_config(const struct b4ns_oci_supervisor *supervisor)
{
	return supervisor->config;
}

void b4ns_oci_supervisor_run(struct b4ns_oci_supervisor *supervisor, int done_fd)
{
	struct epoll_event event = { EPOLLIN | EPOLLONESHOT };
	bool is_done = false;

	epoll_ctl(supervisor->epoll, EPOLL_CTL_ADD, done_fd, &event);
	while (!is_done || b4ns_context_get_container(supervisor->context, 0) ||
	       !listener_is_idle(supervisor->listener)) {
		b4ns_context_run(supervisor->context, supervisor->epoll);
		/* In this order, or a runtime could connect unseen just before it is done. */
		epoll_wait(supervisor->epoll, &event, 1, 0);
		is_done = poll(&(struct pollfd){ done_fd, POLLIN, 0 }, 1, 0) == 1;
		b4ns_oci_listener_dispatch(supervisor->listener);
	}
}

void b4ns_oci_supervisor_free(struct b4ns_oci_supervisor *supervisor)
{
	if (!supervisor)
		return;
	b4ns_oci_listener_free(supervisor->listener);
	b4ns_context_free(supervisor->context);
	if (supervisor->epoll >= 0)
		close(supervisor->epoll);
	g_free(supervisor->config);
	g_free(supervisor);
}
