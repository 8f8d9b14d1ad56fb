//! What to do about each thing that a host may lack. The daemon's refusals and `jailctl doctor`
//! share these sentences. The builder uses them, so this file holds no code.

pub const CGROUP_READ_ONLY: &str = "Run jaild as root with a writable cgroup; without root it \
    needs cgroup v2 and systemd. In Podman, add `--security-opt unmask=/sys/fs/cgroup`. In Docker, \
    add `--security-opt writable-cgroups=true`, or before Docker 28 \
    `--cgroupns=host -v /sys/fs/cgroup:/sys/fs/cgroup`";

pub const CGROUP_SHARED: &str = "Give jaild a cgroup of its own, as `Delegate=yes` does in a \
    systemd unit. In Docker or Podman, leave out `--pid`, so that the container has its own pid 1";

pub const CGROUP_CONTROLLERS: &str = "Give jaild a cgroup with the memory, pids and cpu \
    controllers, as `Delegate=yes` does in a systemd unit. For Docker or Podman without root, have \
    root set `Delegate=memory pids cpu` with `systemctl edit user@.service`";

/// A user's manager can pass on only what it was given, and before systemd 252 that lacked cpu.
pub const USER_SCOPE: &str = "Have root run `systemctl edit user@.service` and put \
    `Delegate=memory pids cpu` under [Service], then log in again; or use a jaild that runs as root";

pub const NO_USER_MANAGER: &str = "This user has no systemd user manager to ask for another: log \
    in normally, have root run `loginctl enable-linger` for this user, or use a jaild that runs as root";

pub const NAMESPACES: &str = "Allow user namespaces (sysctl user.max_user_namespaces, and the \
    other user.max_*_namespaces). In Docker or Podman, add `--security-opt seccomp=unconfined`";

pub const ROOTLESS_NAMESPACES: &str = "This host keeps user namespaces from ordinary users (sysctl \
    user.max_user_namespaces, kernel.unprivileged_userns_clone or \
    kernel.apparmor_restrict_unprivileged_userns): have root allow them, or use a jaild that runs as root";

pub const POWERLESS_NAMESPACE: &str = "The user namespace has no powers, as where AppArmor \
    restricts them on Ubuntu (sysctl kernel.apparmor_restrict_unprivileged_userns): use a jaild \
    that runs as root, or run `jailctl doctor` for the profile that allows them";

pub const MOUNTS_FORBIDDEN: &str = "Start jaild outside any AppArmor profile that forbids mounts. \
    In Docker or Podman, add `--security-opt apparmor=unconfined`";

pub const NO_ROOT_SWITCH: &str = "jaild can't run in a chroot, or from an initramfs. In Docker or \
    Podman, add `--security-opt seccomp=unconfined`";

pub const MASKED_PROC: &str = "Run jaild as root, or leave /proc unmasked: add \
    `--security-opt systempaths=unconfined` in Docker, or `--security-opt unmask=ALL` in Podman";

pub const UIDS: &str = "Set `first_uid` in jaild.toml to the start of 4096 unused uids that exist \
    here (see /proc/self/uid_map). The uid 65533 must exist too. Give a container 65,536 uids, in \
    /etc/subuid and /etc/subgid and in Podman's `--uidmap` or `--userns=auto:size=65536`; or add \
    `--userns=host` in Docker";
