# shellcheck shell=bash
# The throwaway host has no network, so `apt-get install` only checks that the tests have each package.
cat >/usr/local/bin/apt-get <<'END'
#!/bin/sh -e
[ "$1" = install ]
shift
for word; do
    case $word in --no-install-recommends) ;; *) dpkg --status "$word" >/dev/null ;; esac
done
END
chmod +x /usr/local/bin/apt-get
