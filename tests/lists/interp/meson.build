fuzzers += {'plan': image_dep}
