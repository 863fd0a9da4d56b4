#pragma once

#include "network/expression.h"

/* As expression_run_chain(), for a chain that legacy_read_chains() has given. */
void iptables_run_chain(struct run *run, const struct base_chain *chain);
