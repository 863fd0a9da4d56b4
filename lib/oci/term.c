/*
 * Sets of calls, as seccomp rules can describe them. libseccomp gives overlapping rules no useful
 * order (an unconditional one silently beats all others), so ours must not overlap at all.
 */
#include "term.h"

enum { MOST_TERMS = 512 };
enum overlap { DISJOINT, OVERLAPS, INEXPRESSIBLE };

const char *const comparison_names[COMPARISONS] = {
	[EQ] = "SCMP_CMP_EQ",
	[NE] = "SCMP_CMP_NE",
	[LT] = "SCMP_CMP_LT",
	[GE] = "SCMP_CMP_GE",
	[LE] = "SCMP_CMP_LE",
	[GT] = "SCMP_CMP_GT",
	[MASKED_EQ] = "SCMP_CMP_MASKED_EQ",
};

enum comparison comparison_of(const char *name)
{
	for (enum comparison comparison = EQ; comparison < COMPARISONS; comparison++)
		if (g_strcmp0(name, comparison_names[comparison]) == 0)
			return comparison;
	return ANY;
}

static bool holds(const struct condition *condition, uint64_t argument)
{
	switch (condition->comparison) {
	case EQ:
		return argument == condition->value;
	case NE:
		return argument != condition->value;
	case LT:
		return argument < condition->value;
	case GE:
		return argument >= condition->value;
	case LE:
		return argument <= condition->value;
	case GT:
		return argument > condition->value;
	case MASKED_EQ:
		return (argument & condition->mask) == (condition->value & condition->mask);
	default:
		return true;
	}
}

bool term_is_all(const struct term *term)
{
	for (size_t i = 0; i < ARGUMENTS; i++)
		if (term->arguments[i].comparison != ANY)
			return false;
	return true;
}

/* Whether even the largest value that a mask lets through misses a minimum. */
static bool lies_below(const struct condition *masked, const struct condition *minimum)
{
	return masked->comparison == MASKED_EQ && minimum->comparison == GE &&
	       (masked->value | ~masked->mask) < minimum->value;
}

/* Narrows *ours to what other allows too. */
static enum overlap narrow(struct condition *ours, const struct condition *other)
{
	struct condition before = *ours;

	if (other->comparison == ANY)
		return OVERLAPS;
	if (before.comparison == EQ)
		return holds(other, before.value) ? OVERLAPS : DISJOINT;
	if (before.comparison == ANY || other->comparison == EQ) {
		*ours = *other;
		return holds(&before, other->value) ? OVERLAPS : DISJOINT;
	}
	if (lies_below(&before, other) || lies_below(other, &before))
		return DISJOINT;
	if (before.comparison != MASKED_EQ || other->comparison != MASKED_EQ)
		return before.comparison == other->comparison && before.value == other->value ?
			       OVERLAPS :
			       INEXPRESSIBLE;
	ours->mask |= other->mask;
	ours->value = (before.value & before.mask) | (other->value & other->mask);
	return (before.value ^ other->value) & before.mask & other->mask ? DISJOINT : OVERLAPS;
}

static enum overlap narrow_term(struct term *ours, const struct term *other)
{
	enum overlap result = OVERLAPS;

	for (size_t i = 0; i < ARGUMENTS; i++) {
		enum overlap one = narrow(&ours->arguments[i], &other->arguments[i]);

		if (one == DISJOINT)
			return DISJOINT;
		result = one == INEXPRESSIBLE ? one : result;
	}
	return result;
}

bool sets_are_disjoint(const GArray *set, const GArray *other)
{
	for (guint i = 0; i < set->len; i++) {
		for (guint k = 0; k < other->len; k++) {
			struct term common = g_array_index(set, struct term, i);

			if (narrow_term(&common, &g_array_index(other, struct term, k)) != DISJOINT)
				return false;
		}
	}
	return true;
}

bool set_compiles_exactly(const GArray *set)
{
	for (guint i = 0; i < set->len; i++) {
		const struct term *term = &g_array_index(set, struct term, i);
		size_t conditions = 0, inequalities = 0;

		for (size_t k = 0; k < ARGUMENTS; k++) {
			enum comparison comparison = term->arguments[k].comparison;

			conditions += comparison != ANY;
			inequalities +=
				comparison != ANY && comparison != EQ && comparison != MASKED_EQ;
		}
		if (inequalities && conditions > 1)
			return false;
	}
	return true;
}

GArray *set_new(const struct term *first)
{
	GArray *set = g_array_new(FALSE, FALSE, sizeof(struct term));

	return first ? g_array_append_vals(set, first, 1) : set;
}

static bool add_narrowed(GArray *set, struct term term, const struct term *with)
{
	enum overlap overlap = narrow_term(&term, with);

	if (overlap == OVERLAPS)
		g_array_append_val(set, term);
	return overlap != INEXPRESSIBLE && set->len <= MOST_TERMS;
}

static GArray *take_all(GArray *set)
{
	GArray *before = g_array_copy(set);

	g_array_set_size(set, 0);
	return before;
}

bool set_intersect(GArray *set, const struct term *with)
{
	g_autoptr(GArray) before = take_all(set);

	for (guint i = 0; i < before->len; i++)
		if (!add_narrowed(set, g_array_index(before, struct term, i), with))
			return false;
	return true;
}

/* Adds the calls of term that fail one condition. */
static bool add_failing(GArray *set, const struct term *term, size_t index,
			const struct condition *condition)
{
	static const enum comparison opposites[] = {
		[EQ] = NE, [NE] = EQ, [LT] = GE, [GE] = LT, [LE] = GT, [GT] = LE
	};
	struct term failing = { 0 };

	/* libseccomp puts GE and LT of one value on one node, and then loses rules below it. */
	if (condition->comparison == GE && condition->value &&
	    !(condition->value & (condition->value - 1))) {
		failing.arguments[index] =
			(struct condition){ MASKED_EQ, ~(condition->value - 1), 0 };
		return add_narrowed(set, *term, &failing);
	}
	if (condition->comparison != MASKED_EQ) {
		failing.arguments[index] =
			(struct condition){ opposites[condition->comparison], 0, condition->value };
		return add_narrowed(set, *term, &failing);
	}
	/* A 32-bit ABI ignores the upper half, so a test of one of those bits would always hold. */
	if (condition->mask > UINT32_MAX)
		return false;
	/* One term for each bit at which a call can first go wrong. */
	for (uint64_t bit = 1U << 31, seen = 0; bit; bit >>= 1) {
		if (!(condition->mask & bit))
			continue;
		seen |= bit;
		failing.arguments[index] =
			(struct condition){ MASKED_EQ, seen, (condition->value ^ bit) & seen };
		if (!add_narrowed(set, *term, &failing))
			return false;
	}
	return true;
}

bool set_subtract(GArray *set, const struct term *without)
{
	g_autoptr(GArray) before = take_all(set);

	for (guint i = 0; i < before->len; i++) {
		const struct term *term = &g_array_index(before, struct term, i);
		struct term common = *term;

		if (narrow_term(&common, without) == DISJOINT) {
			g_array_append_vals(set, term, 1);
			continue;
		}
		/* And one for each argument at which it can: what passed the earlier ones. */
		common = *term;
		for (size_t k = 0; k < ARGUMENTS; k++) {
			struct condition passed = common.arguments[k];

			if (without->arguments[k].comparison != ANY &&
			    !add_failing(set, &common, k, &without->arguments[k]))
				return false;
			if (narrow(&passed, &without->arguments[k]) == OVERLAPS)
				common.arguments[k] = passed;
		}
	}
	return true;
}
