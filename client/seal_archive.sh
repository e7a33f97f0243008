#!/bin/sh
# seal_archive.sh OUTPUT CLIENT_ARCHIVE BUILD_ROOT
# Makes the static libshardprop as one object in which all but the API is local, so that internal
# names such as `numel` cannot clash with those of a program.
set -eu
output=$1 client=$2 root=$3
object=${output%.a}.o
ld -r -o "$object" --whole-archive "$client" --no-whole-archive --start-group \
    "$root"/proto/lib*.a "$root"/core/lib*.a --end-group
objcopy --localize-hidden "$object"
rm -f "$output"
ar rcsD "$output" "$object"
rm "$object"
