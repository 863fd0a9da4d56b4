/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * libbypass4netns-oci: connects libbypass4netns to OCI runtimes, such as crun and runc.
 *
 * A function that can fail returns a negative errno. If it has a parameter named error and that is
 * not NULL, a failure also sets *error to one line that names the cause, which the caller releases
 * with free(). That line may quote untrusted text. An object is for one thread at a time, and each
 * function that frees one accepts NULL. See libbypass4netns-oci(3).
 */
#ifndef BYPASS4NETNS_OCI_H
#define BYPASS4NETNS_OCI_H

#include <bypass4netns.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct b4ns_oci_handover;
struct b4ns_oci_listener;
struct b4ns_oci_profile;
struct b4ns_oci_settings;
struct b4ns_oci_supervisor;

/* ---- The supervisor: for a runtime, a monitor or an engine that serves one container itself ----
 */

/*
 * Prepares to supervise the container of this config.json: checks its settings, reserves its ports,
 * and listens on a new socket in $XDG_RUNTIME_DIR or /tmp. It uses the signal SIGRTMAX. log may be
 * NULL. Sets *supervisor to NULL if the container has no setting of ours, opts out, or names a
 * listener already. Fails with -EINVAL for a wrong setting or profile, and as b4ns_context_new()
 * and b4ns_config_publish() do; the container should then not be started.
 */
int b4ns_oci_supervisor_new(const char *text, size_t length, b4ns_log_fn log, void *data,
			    struct b4ns_oci_supervisor **supervisor, char **error);
/* Returns the config.json to give to the runtime, which has the traps. The supervisor owns it. */
const char *b4ns_oci_supervisor_get_config(const struct b4ns_oci_supervisor *supervisor);
/*
 * Serves the container and its execs in the calling thread. Make done_fd readable, or hang it up,
 * once the runtime has created the container or has failed to. This returns when that is so and
 * the container has no process left.
 */
void b4ns_oci_supervisor_run(struct b4ns_oci_supervisor *supervisor, int done_fd);
/* Removes the socket, gives up the ports and frees the supervisor. */
void b4ns_oci_supervisor_free(struct b4ns_oci_supervisor *supervisor);

/* ---- The listener: supervises every container that a runtime hands over ---- */

/*
 * Listens on a new UNIX socket at path, which a seccomp profile names as its listenerPath. Only
 * runtimes of the caller's effective uid are served. Each container gets its own settings on top
 * of config, which may be NULL and of which the listener keeps a reference. log, which may be NULL,
 * is told of each hand-over that is refused and each setting that is wrong. The caller frees the
 * listener, before the context. Fails with -EADDRINUSE if there is a file at path.
 */
int b4ns_oci_listener_new(struct b4ns_context *context, struct b4ns_config *config,
			  const char *path, b4ns_log_fn log, void *data,
			  struct b4ns_oci_listener **listener);
/* Closes and removes the socket. The containers stay attached to the context. */
void b4ns_oci_listener_free(struct b4ns_oci_listener *listener);
/* Returns a descriptor, owned by the listener, that is readable when there is work for it. */
int b4ns_oci_listener_get_fd(const struct b4ns_oci_listener *listener);
/*
 * Reads what runtimes have sent, without waiting, and attaches each container whose hand-over is
 * complete. An exec joins its container, and so does a container that shares its network
 * namespace. A hand-over that cannot be served is logged, and its processes are killed at their
 * first trapped call. So this cannot fail.
 */
void b4ns_oci_listener_dispatch(struct b4ns_oci_listener *listener);

/* ---- One hand-over: for programs that accept the connections themselves ---- */

/*
 * Prepares to read one hand-over from connection, a connected UNIX stream socket that the caller
 * keeps open and closes afterwards. The caller frees the hand-over. Fails with -EPERM unless the
 * peer has the caller's effective uid.
 */
int b4ns_oci_handover_new(int connection, struct b4ns_oci_handover **handover, char **error);
/*
 * Lets a hand-over outlive your process. Call it before the first read. The message is then kept in
 * file, such as a memfd, and reading goes on from what is there already. notify_fd, which you have
 * taken with MSG_PEEK, stands for the message's seccompFd and stays yours. Fails as mmap() does.
 */
int b4ns_oci_handover_keep(struct b4ns_oci_handover *handover, int file, int notify_fd);
/* Frees the hand-over with its settings, and closes the descriptors that came with it. */
void b4ns_oci_handover_free(struct b4ns_oci_handover *handover);
/*
 * Reads one piece of the message, without waiting. Returns 1 once the message is complete, and 0
 * if it should be called again when the connection is readable. crun connects at "create" and
 * speaks at "start", so do not time out a connection that has sent nothing. Fails with -ENODATA if
 * the peer left without a word, as after a failed start; with -EMSGSIZE past 4 MiB; with -EMFILE
 * past 16 descriptors, or if the process has no room for one; and with -EINVAL for a message that
 * is cut short or malformed. A wrong setting is no failure here: the settings report it.
 */
int b4ns_oci_handover_receive(struct b4ns_oci_handover *handover, char **error);
/* Returns the container's id, at most 255 bytes and owned by the hand-over, once it is complete. */
const char *b4ns_oci_handover_get_id(const struct b4ns_oci_handover *handover);
/*
 * Returns one of the container's processes, or 0 if the runtime names none, as for crun's exec. If
 * the runtime has a PID namespace of its own, the listenerMetadata must give that namespace's inode
 * as "pid-namespace=INODE". The number is then translated into the caller's namespace.
 */
pid_t b4ns_oci_handover_get_pid(const struct b4ns_oci_handover *handover);
/* Returns the seccomp notify descriptor, which the hand-over owns, or -1 until it is complete. */
int b4ns_oci_handover_get_notify_fd(const struct b4ns_oci_handover *handover);
/* Returns the settings from the annotations and the listenerMetadata. The hand-over owns them. */
struct b4ns_oci_settings *b4ns_oci_handover_get_settings(const struct b4ns_oci_handover *handover);

/* Returns the container in the process's network namespace, unless that is yours; or else NULL. */
struct b4ns_container *b4ns_oci_find_pod(const struct b4ns_context *context, pid_t pid);
/*
 * Supervises a complete hand-over. Its settings go to config as by b4ns_oci_settings_apply(). If
 * *container is NULL, a container is attached with that config, and you release its reference.
 * Otherwise the hand-over joins *container: as a member of that pod if config is the pod's, and as
 * an exec if config is NULL. Returns an enum b4ns_oci_admission, and sets error unless that is
 * B4NS_OCI_ADMITTED. Fails as b4ns_container_attach() does, and with -EINVAL for a member whose
 * settings are wrong, which leaves the pod as it was.
 */
int b4ns_oci_handover_admit(struct b4ns_oci_handover *handover, struct b4ns_context *context,
			    struct b4ns_config *config, struct b4ns_container **container,
			    char **error);

/* How a container runs after its hand-over. */
enum b4ns_oci_admission {
	B4NS_OCI_ADMITTED,
	B4NS_OCI_ADMITTED_WITHOUT_PORT,
	B4NS_OCI_ADMITTED_BLOCKED, /* a setting is wrong, so every connection is refused */
};

/*
 * For a filter that you cannot serve: if you closed it, its processes would run on with ENOSYS from
 * every trapped call. Call this whenever notify_fd is readable. It kills the process that is
 * calling, and returns false once the filter has no processes left.
 */
bool b4ns_oci_kill_caller(int notify_fd);

/* ---- A container's own settings: its annotations and its listenerMetadata ---- */

/*
 * Returns an empty list of settings, which the caller frees. Once something wrong has been added,
 * the whole list is wrong: it remembers the first failure, and each later addition and each check
 * fails in the same way. Add annotations before metadata, so that the metadata has the last word.
 */
struct b4ns_oci_settings *b4ns_oci_settings_new(void);
/* Frees the list and the strings that it has lent. */
void b4ns_oci_settings_free(struct b4ns_oci_settings *settings);
/*
 * Adds a copy of one setting from a source that is trusted. Fails with -EINVAL if no container can
 * have that key, or if the key takes true or false and the value is not a known spelling of either.
 */
int b4ns_oci_settings_add(struct b4ns_oci_settings *settings, const char *key, const char *value,
			  char **error);
/*
 * Adds the annotation "bypass4netns" or "bypass4netns.KEY", and ignores those of other programs.
 * An engine may copy annotations from the image, so one that would lower a guard fails with -EPERM.
 * Fails with -EINVAL as b4ns_oci_settings_add() does, and for a name that is nearly one of ours.
 */
int b4ns_oci_settings_add_annotation(struct b4ns_oci_settings *settings, const char *name,
				     const char *value, char **error);
/*
 * Adds the words of a listenerMetadata string, such as "-p 8080:80 deny=10.0.0.0/8". They are
 * quoted as in a shell, "#" begins a comment that ends with its line, and the dashes may be left
 * out. Fails with -EINVAL as b4ns_oci_settings_add() does, and for a quote that is not closed.
 */
int b4ns_oci_settings_add_metadata(struct b4ns_oci_settings *settings, const char *metadata,
				   char **error);
/*
 * Adds the annotations and then the listenerMetadata of a config.json, which is given as text.
 * Fails as the two functions above do, and with -EINVAL for malformed JSON.
 */
int b4ns_oci_settings_add_config(struct b4ns_oci_settings *settings, const char *text,
				 size_t length, char **error);
/*
 * Returns the last value of a key, or NULL if it has none. Every spelling of a truth value is given
 * as "true" or "false". The string belongs to the list, and lasts until that changes.
 */
const char *b4ns_oci_settings_get(const struct b4ns_oci_settings *settings, const char *key);
/*
 * Returns keys and values in turn and then NULL, in the form and order that b4ns_config_replace()
 * takes. The array belongs to the list, and lasts until that changes.
 */
const char *const *b4ns_oci_settings_list(const struct b4ns_oci_settings *settings);
/*
 * Returns whether a container with these settings can do without a supervisor. That is so if they
 * turn switching off, are not wrong, and have no rule that refuses or redirects a connection.
 */
bool b4ns_oci_settings_opt_out(const struct b4ns_oci_settings *settings);
/*
 * Checks the list without reserving a port. Fails with the failure that the list remembers, or with
 * -EINVAL for a bad value, such as a malformed address. If context is NULL, values are not checked.
 */
int b4ns_oci_settings_check(const struct b4ns_oci_settings *settings, struct b4ns_context *context,
			    char **error);
/*
 * Gives the settings to config, which belongs to context. If b4ns_oci_settings_check() fails, it is
 * not known what the user meant to refuse. Then this fails too, and in place of the settings config
 * gets rules that switch nothing and refuse every destination. If a port cannot be reserved, this
 * fails with the cause, such as -EADDRINUSE, and all other settings apply. In each case the list
 * afterwards holds what config was given.
 */
int b4ns_oci_settings_apply(struct b4ns_oci_settings *settings, struct b4ns_context *context,
			    struct b4ns_config *config, char **error);

/* ---- Seccomp profiles: merging the traps into one ---- */

/*
 * Reads a profile in UTF-8: either the linux.seccomp object of a config.json, or the dialect of
 * Docker and Podman. As in those engines, the case of a key does not matter. If text is NULL, the
 * profile allows everything. The caller frees it. Fails with -EINVAL for a malformed profile.
 */
int b4ns_oci_profile_new(const char *text, size_t length, struct b4ns_oci_profile **profile,
			 char **error);
/*
 * Reads the profile of a whole config.json, as b4ns_oci_profile_new() would. Returns 1, or 0 if the
 * container has no profile, in which case *profile allows everything. Also fails with -EINVAL if
 * "linux" or "seccomp" is repeated or not in lower case, since runtimes disagree about those.
 */
int b4ns_oci_profile_new_from_config(const char *text, size_t length,
				     struct b4ns_oci_profile **profile, char **error);
/* Frees the profile. */
void b4ns_oci_profile_free(struct b4ns_oci_profile *profile);
/*
 * Turns the dialect of Docker and Podman into plain OCI, as an engine would for this machine and a
 * container with these capabilities: names such as "CAP_SYS_ADMIN" and then NULL, or NULL for none.
 * Fails with -EINVAL for an unknown errno name, after which the profile is only fit to be freed.
 */
int b4ns_oci_profile_resolve(struct b4ns_oci_profile *profile, const char *const *capabilities,
			     char **error);
/*
 * Merges in the basic traps and those of levels, which are bits of enum b4ns_traps, and sets the
 * listenerPath unless listener is NULL. No call that the profile refuses becomes allowed or
 * trapped. Where its conditions on a call cannot be combined with a trap's, all that it allows of
 * that call is trapped. Fails with -EINVAL if the profile has another listener, or if it allows by
 * default and no rules can describe what its refusals leave of a trapped call. After a failure the
 * profile is only fit to be freed.
 */
int b4ns_oci_profile_add_traps(struct b4ns_oci_profile *profile, const char *listener,
			       unsigned int levels, char **error);
/*
 * Compiles a plain OCI profile with this machine's libseccomp, as a runtime would, and loads
 * nothing. Fails with -EINVAL if libseccomp refuses it.
 */
int b4ns_oci_profile_check(const struct b4ns_oci_profile *profile, char **error);

/* Which runtimes are asked for SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV. */
enum b4ns_oci_killable {
	/* None, unless the profile has the flag already. This is how a profile starts. */
	B4NS_OCI_KILLABLE_NEVER,
	/* crun, if this kernel has the flag. runc, and any engine written in Go, do not see it. */
	B4NS_OCI_KILLABLE_AUTO,
	/* All. A container then does not start under runc 1.1, or on a kernel before 5.19. */
	B4NS_OCI_KILLABLE_ALWAYS,
};

/*
 * Chooses whether the printed profile has the flag that keeps a signal from cancelling a call that
 * the supervisor has received. Without it, such a call may fail with EINTR. This cannot fail.
 */
void b4ns_oci_profile_set_killable(struct b4ns_oci_profile *profile,
				   enum b4ns_oci_killable killable);
/* Returns the listenerMetadata, or "" if there is none. It lasts until the profile changes. */
const char *b4ns_oci_profile_get_metadata(const struct b4ns_oci_profile *profile);
/* Replaces the listenerMetadata with a copy of this UTF-8 text, unchecked. "" removes it. */
void b4ns_oci_profile_set_metadata(struct b4ns_oci_profile *profile, const char *metadata);
/*
 * Takes an architecture, such as "SCMP_ARCH_X32", out of a plain OCI profile if it is there. The
 * runtime then has less to compile, and calls of that architecture kill the process.
 */
void b4ns_oci_profile_remove_architecture(struct b4ns_oci_profile *profile, const char *name);
/* Returns the profile as indented JSON, which the caller releases with free(). */
char *b4ns_oci_profile_print(const struct b4ns_oci_profile *profile);
/*
 * Sets *result to a copy of a config.json in which linux.seccomp is this profile and every other
 * byte is as it was. The caller releases it with free(). Fails with -EINVAL for a config.json that
 * is malformed, or in which "linux" or "seccomp" is repeated or not in lower case.
 */
int b4ns_oci_profile_print_config(const struct b4ns_oci_profile *profile, const char *text,
				  size_t length, char **result, char **error);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
