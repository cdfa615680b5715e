# The default sandbox image has the same base, so this one adds a few kilobytes. Perl is part of every Debian.
ARG BASE=docker.io/library/debian:trixie-slim
FROM ${BASE}
COPY relay.pl /relay.pl
