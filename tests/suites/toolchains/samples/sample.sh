#!/bin/bash
# The same sample in every language: the first argument chooses what it does.
case $1 in
ask) for _ in 1 2; do read -r line && echo "é $line"; done ;;
rest) sleep 0.3 && for ((i = 0; i < 100000; i++)); do :; done ;;
hang) echo a && sleep 600 ;;
*) exit 1 ;;
esac
