fuzzers += {'envd_entry': server_dep, 'envd_multipart': server_dep}
