#!/usr/bin/env bash
# Installs Debian's Chromium, in which the tests open the HTML report. Does nothing if there is one.
command -v chromium >/dev/null || command -v chromium-browser >/dev/null ||
    "$(dirname "$0")/apt-install.sh" chromium fonts-dejavu-core
