/* Stands in for the optional features in a build of the core alone. */
#include <errno.h>

#include "model/extras.h"

const struct extras extras;

struct b4ns_cluster *b4ns_cluster_new(G_GNUC_UNUSED struct b4ns_context *context)
{
	return g_malloc(1);
}

void b4ns_cluster_free(struct b4ns_cluster *cluster)
{
	g_free(cluster);
}

int b4ns_cluster_set(G_GNUC_UNUSED struct b4ns_cluster *cluster, G_GNUC_UNUSED const char *key,
		     G_GNUC_UNUSED const char *value)
{
	return -EINVAL;
}

int b4ns_cluster_start(G_GNUC_UNUSED struct b4ns_cluster *cluster)
{
	return -ELIBACC;
}

const char *b4ns_cluster_get_error(G_GNUC_UNUSED const struct b4ns_cluster *cluster)
{
	return "other nodes cannot be reached: the library was built with core_only";
}
