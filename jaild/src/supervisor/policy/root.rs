//! Turns a layout into the builder's instructions for a root, with the files that each jail makes up.

use std::path::Path;

use jaild::common::credentials::JOB_ID;
use jaild::common::query::{Bind, RootSpec};
use jaild::unprivileged::sandbox::{CONTROLLER_LIST, HOSTNAME};
use jaild_policy::paths;

use super::layout::Layout;

/// An address that no jail has a route to. A look-up then fails at once, and counts as an attempt
/// to reach the network. With no such file it would go to the job's own port 53.
pub const NO_NAME_SERVER: &str = "nameserver 192.0.2.53\n";

/// Open MPI would copy straight into its other processes, which takes `debug`, and retry that for ever.
const OPEN_MPI_OVERRIDE: (&str, &str) = (
    "/etc/openmpi/openmpi-mca-params-override.conf",
    "btl_vader_single_copy_mechanism = emulated\nsmsc = ^cma\n",
);

const LINKS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

pub fn describe(layout: &Layout, resolv_conf: Option<String>) -> RootSpec {
    let is_hosts = |path: &str| path != "/etc" && !paths::is_own(path);
    let binds = layout.paths.iter().filter(|(path, _)| is_hosts(path)).map(|(path, rights)| Bind {
        path: path.clone(),
        source: layout.sources.get(path).unwrap_or(path).clone(),
        execute: rights.execute,
    });
    let files = made_up_files().into_iter().chain(resolv_conf.map(|it| ("/etc/resolv.conf", it)));
    let has = |path: &str| layout.paths.contains_key(path);
    let is_free = |path: &str| {
        let mut taken = layout.paths.keys().chain(layout.links.iter().map(|link| &link.0));
        !taken.any(|it| Path::new(path).starts_with(it) || Path::new(it).starts_with(path))
    };
    let (path, text) = OPEN_MPI_OVERRIDE;
    let files =
        files.chain(has("/etc/openmpi/openmpi-mca-params.conf").then(|| (path, text.into())));
    // D-Bus needs one. An image has no place for it, unless it brings its own.
    let has_image = layout.sources.contains_key("/etc");
    let files = files.chain((!has_image).then(|| ("/etc/machine-id", format!("{:032}\n", 1))));
    let optional_links = [
        has(paths::PTS).then_some(("/dev/ptmx", "pts/ptmx")),
        is_free("/var/tmp").then_some(("/var/tmp", paths::TMP)),
    ];
    let links = LINKS.into_iter().chain(optional_links.into_iter().flatten());
    let links = links.map(|(path, target)| (path.into(), target.into()));
    let granted = [paths::PTS, paths::MQUEUE].into_iter().filter(|path| has(path));
    RootSpec {
        folders: paths::OWN.into_iter().chain(granted).chain(["/etc"]).map(Into::into).collect(),
        links: layout.links.iter().cloned().chain(links).collect(),
        files: files.map(|(path, text)| (path.into(), text)).collect(),
        binds: binds.collect(),
        image_etc: layout.sources.get("/etc").cloned(),
        cgroup_markers: Vec::new(),
    }
}

fn made_up_files() -> [(&'static str, String); 6] {
    let users = format!(
        "root:x:0:0::/:/usr/sbin/nologin\njob:x:{JOB_ID}:{JOB_ID}::/work:/bin/sh\nnobody:x:65534:65534::/:/usr/sbin/nologin\n"
    );
    let controllers = ["cpuset", "cpu", "cpuacct", "blkio", "memory", "pids"]
        .map(|name| format!("{name}\t0\t1\t1\n"));
    [
        (
            CONTROLLER_LIST,
            format!("#subsys_name\thierarchy\tnum_cgroups\tenabled\n{}", controllers.concat()),
        ),
        ("/etc/passwd", users),
        ("/etc/group", format!("root:x:0:\njob:x:{JOB_ID}:\nnogroup:x:65534:\n")),
        ("/etc/hostname", format!("{HOSTNAME}\n")),
        ("/etc/hosts", format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost ip6-localhost\n")),
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
    ]
}
