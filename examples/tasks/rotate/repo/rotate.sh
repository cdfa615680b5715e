#!/bin/sh
# rotate.sh FILE: starts a new, empty log and keeps the old one as FILE.1.
for n in 1 2; do
  [ -f $1.$n ] && mv $1.$n $1.$((n + 1))
done
mv $1 $1.1 && : >$1
