#!/usr/bin/env bash
# Installs Debian's LaTeX, with which the tests typeset a paper. Does nothing if there is one.
command -v pdflatex >/dev/null || "$(dirname "$0")/apt-install.sh" texlive-latex-base
