opreport_SOURCES += pp/html/encode.h pp/html/html.c pp/html/tree.c

# In the order that they run.
PAGE_JS = pp/html/dom.js pp/html/profile.js pp/html/tally.js pp/html/frames.js \
	pp/html/flame.js pp/html/timeline.js pp/html/table.js pp/html/header.js pp/html/main.js
PAGE_FILES = pp/html/page.html pp/html/page.css $(PAGE_JS)
EXTRA_DIST += $(PAGE_FILES) pp/html/.clang-format pp/html/jsconfig.json
BUILT_SOURCES += pp/html/page.inc
CLEANFILES += pp/html/page.inc

# The page with its style and scripts in place, as a list of bytes for html.c.
pp/html/page.inc: $(PAGE_FILES)
	$(AM_V_GEN)$(MKDIR_P) pp/html && \
	(cd $(srcdir) && sed -e '/^\/\*style\*\//r pp/html/page.css' \
		$(foreach script,$(PAGE_JS),-e '/^\/\*script\*\//r $(script)') pp/html/page.html) | \
	od -An -v -tu1 | sed 's/[0-9]\{1,\}/&,/g' >$@.tmp && mv $@.tmp $@
