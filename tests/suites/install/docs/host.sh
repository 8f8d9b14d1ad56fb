# shellcheck shell=bash
# A throwaway host for one page's examples. It is sourced in new mount and network namespaces,
# with the arguments SCRATCH CLONE PROGRAM...
set -e
scratch=$1
ip link set lo up
mount -t tmpfs -o mode=755 tmpfs "$scratch/host"
mkdir -p "$scratch"/host/{clone/target/release,run,tmp,home}
tar -C "$2" --exclude=./target --exclude=./.git -c . | tar -C "$scratch/host/clone" -x --no-same-owner
cd "$scratch/host/clone"
for program in "${@:3}"; do
    touch "target/release/${program##*/}"
    mount --bind "$program" "target/release/${program##*/}"
done

# Every daemon on the machine must see the one lock, or two would hand out the same uids.
(umask 077 && touch /run/jaild-uids.lock ../run/jaild-uids.lock)
mount --bind /run/jaild-uids.lock ../run/jaild-uids.lock
mount --no-mtab --rbind ../run /run
for folder in etc opt srv usr var; do
    mkdir "../$folder" "../$folder.work"
    mount -t overlay -o "lowerdir=/$folder,upperdir=$scratch/host/$folder,workdir=$scratch/host/$folder.work" overlay "/$folder"
done
for folder in /etc/jaild /var/lib/jaild; do
    mkdir -p $folder
    mount -t tmpfs -o mode=755 tmpfs $folder
done
umask 022
mkdir /etc/jaild/profiles
cp systemd/jaild.toml /etc/jaild
ln -sf "$PWD"/target/release/* /usr/local/bin
printf '#!/bin/sh\nexec env "$@"\n' >/usr/local/bin/sudo
chmod +x /usr/local/bin/sudo
export HOME=$scratch/host/home TMPDIR=$scratch/host/tmp

# Runs a command until it succeeds, for 30 seconds at most.
wait_until() {
    local deadline=$((SECONDS + 30))
    until "$@" &>/dev/null; do
        ((SECONDS < deadline)) || { "$@"; return; }
        sleep 0.05
    done
}

# Starts the daemon with /etc/jaild as it is now, in place of the one that runs.
restart_jaild() {
    if [[ -v JAILD_PID ]]; then
        kill "$JAILD_PID"
        wait "$JAILD_PID"
    fi
    setpriv --pdeathsig TERM jaild &>>"$scratch/log" &
    JAILD_PID=$!
    wait_until jailctl --socket /run/jaild/jaild.sock status
}

# Starts a gateway on port 4000, and makes a key for it.
start_gateway() {
    JAILD_KEY=$(jailctl key add manual 2>>"$scratch/log")
    export JAILD_KEY JAILD_URL=http://127.0.0.1:4000
    setpriv --pdeathsig TERM jailctl serve --keys /etc/jaild/keys.toml "$@" &>>"$scratch/log" &
    wait_until curl -fsS "$JAILD_URL/healthz"
}

trap 'set +e; jobs -pr | xargs -r kill; wait' EXIT
restart_jaild
