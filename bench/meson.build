executable('scrub_speed', 'scrub_speed.c', dependencies: scrub_dep)
