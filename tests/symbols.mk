check_PROGRAMS += tests/unit/symbols
TESTS += tests/system/test_names.py tests/system/test_name_sources.py \
	tests/system/test_source_lines.py tests/system/test_annotate.py \
	tests/system/test_exchange_formats.py
EXTRA_DIST += tests/programs/names
