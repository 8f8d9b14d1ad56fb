#!/bin/bash
# Gradescope runs this once, as it builds the image. A wrong URL, key or assignment fails the build.
set -euo pipefail
cd /autograder/source

chmod 755 jailctl
chmod 600 key
[[ ! -e ca.pem ]] || export SSL_CERT_FILE=$PWD/ca.pem
JAILD_KEY=$(<key) ./jailctl --server "$(<server)" grade assignment --check
