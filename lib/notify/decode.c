/* Which call a notification is, and its arguments, whatever the caller's ABI. */
#include "notify/decode.h"

#include <linux/audit.h>
#include <string.h>

enum { MAX_KINDS = 1024 };

static enum call_kind kind_of(struct channels *channels, const struct seccomp_data *data)
{
	guint64 key = (guint64)data->arch << 32 | (guint32)data->nr;
	void *kind;

	if (!g_hash_table_lookup_extended(channels->kinds, &key, NULL, &kind)) {
		kind = GINT_TO_POINTER(trap_kind_of(data->arch, data->nr));
		if (g_hash_table_size(channels->kinds) < MAX_KINDS)
			g_hash_table_insert(channels->kinds, g_memdup2(&key, sizeof(key)), kind);
	}
	return GPOINTER_TO_INT(kind);
}

bool decode_is_ours(struct channels *channels, const struct seccomp_data *data)
{
	uint64_t args[G_N_ELEMENTS(data->args)];

	memcpy(args, data->args, sizeof(args));
	/* The embedder may trap that call as a guard of its own, and we would only let it go on. */
	return kind_of(channels, data) != CALL_EXEC &&
	       trap_may_match(kind_of(channels, data), args);
}

static int unpack_socketcall(struct call *call)
{
	const struct b4ns_trap *trap = trap_for_socketcall(call->args);
	uint32_t words[G_N_ELEMENTS(call->args)] = { 0 };
	int result;

	call->kind = trap ? trap->carries : CALL_FOREIGN;
	call->indirect = true;
	if (!trap)
		return 0;
	if (!call->narrow)
		return task_read(call->task, call->args[1], call->args,
				 trap->words * sizeof(*call->args));
	result = task_read(call->task, call->args[1], words, trap->words * sizeof(*words));
	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		call->args[i] = words[i];
	return result;
}

int decode_call(struct call *call)
{
	const struct seccomp_data *data = &call->slot->request.data;

	call->kind = kind_of(call->container->channels, data);
	call->narrow = !(data->arch & __AUDIT_ARCH_64BIT) || trap_is_x32(data->arch, data->nr);
	for (size_t i = 0; i < G_N_ELEMENTS(call->args); i++)
		call->args[i] = call->narrow ? (uint32_t)data->args[i] : data->args[i];
	return call->kind == CALL_SOCKETCALL ? unpack_socketcall(call) : 0;
}
