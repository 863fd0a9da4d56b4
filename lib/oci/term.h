#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { ARGUMENTS = 6 };

enum comparison { ANY, EQ, NE, LT, GE, LE, GT, MASKED_EQ, COMPARISONS };

struct condition {
	enum comparison comparison;
	uint64_t mask; /* for MASKED_EQ */
	uint64_t value;
};

/* The calls that one seccomp rule matches: at most one condition for each argument. */
struct term {
	struct condition arguments[ARGUMENTS];
};

extern const char *const comparison_names[COMPARISONS];

/* ANY for a name that is not among the above. */
enum comparison comparison_of(const char *name);
bool term_is_all(const struct term *term);

/*
 * A set is a GArray of terms, and holds the calls that any of them matches. These change the set in
 * place, and return false if seccomp's rules cannot express the result exactly.
 */
GArray *set_new(const struct term *first);
bool set_intersect(GArray *set, const struct term *with);
bool set_subtract(GArray *set, const struct term *without);

/* False where that cannot be shown. */
bool sets_are_disjoint(const GArray *set, const GArray *other);
/*
 * Whether libseccomp can be trusted with what a subtraction has left, next to the rule that was
 * subtracted. If a term has an inequality and another condition, it may lose the term or hang.
 */
bool set_compiles_exactly(const GArray *set);
