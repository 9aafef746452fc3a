#!/bin/sh
# embed.sh FILE...: prints the rows of web.c's table of files.
set -eu
for file; do
    printf '{"%s", (const char[]){\n' "${file##*/}"
    od -An -v -to1 "$file" | sed "s/ \([0-7]*\)/'\\\\\1',/g"
    printf '}, %d},\n' "$(wc -c <"$file")"
done
