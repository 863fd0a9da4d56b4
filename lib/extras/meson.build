library_sources += files(get_option('core_only') ? 'none.c' : 'all.c')
