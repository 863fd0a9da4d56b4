library_sources += files('queue.c')
