# The model goes into libopreport.a. Each of opreport's formats goes into opreport_SOURCES.
libopreport_a_SOURCES += pp/format.h pp/output.h pp/profile.h pp/query.h
