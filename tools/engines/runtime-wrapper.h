#pragma once

#include "engine.h"
#include "wrapper.h"

/* For "sh -c". $0 is b4ns-hook, and the rest is the real runtime's command. */
#define RUNTIME_SCRIPT(flags)                                                                      \
	"test -x \"$0\" && exec \"$0\" " flags "runtime \"$@\"; "                                  \
	"for word; do case $flag in --log) log=$word;; "                                           \
	"--bundle) grep -q '" RULE_ANNOTATION "' \"$word/config.json\" && "                        \
	"{ echo '{\"level\": \"error\", \"msg\": \"" RULES_NEED_US "\"}' >>\"$log\"; exit 1; };; " \
	"esac; flag=$word; done; exec \"$@\""

/* Runs argv, which is a runtime and its arguments, after preparing the container. */
G_NORETURN void runtime_wrapper_main(char **argv, enum scope scope);
