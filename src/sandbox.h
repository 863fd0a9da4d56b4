#pragma once

/* Gives up for good what the worker does not need. Exits on failure. */
void sandbox_enter(void);
