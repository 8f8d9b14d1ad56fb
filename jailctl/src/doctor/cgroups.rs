//! Cgroups: their layout, whether a jaild started from here would get one, and swap.

use std::path::{Path, PathBuf};

use cgroups_rs::fs::cgroup::get_cgroups_relative_paths;
use cgroups_rs::fs::hierarchies::{V1, V2, is_cgroup2_unified_mode};
use cgroups_rs::fs::{Controllers, Hierarchy};
use jaild_protocol::units::format_size;
use jaild_protocol::{CONTAINER_LEAF, Limit, LimitSet, cures};
use rustix::fs::{Access, access};

use super::check::Check;
use super::kernel_files::{entries, read};
use super::process::is_root;

const V2_CONTROLLERS: [&str; 3] = ["memory", "pids", "cpu"];
const ROOT_DAEMON: &str = "or use a jaild that runs as root";

/// This process's cgroup in one hierarchy.
#[derive(Clone)]
struct Place {
    mount: PathBuf,
    own: PathBuf,
}

/// On v2, all are the same place.
struct Layout {
    is_v2: bool,
    memory: Place,
    pids: Place,
    cpu: Place,
    cpu_accounting: Place,
}

pub fn checks() -> Vec<Check> {
    match Layout::discover() {
        Ok(layout) => vec![layout.features(), layout.delegation(), layout.room(), layout.swap()],
        Err(finding) => vec![Check::named("cgroups").problem(
            finding,
            "Mount the cgroup file system at /sys/fs/cgroup, and boot without cgroup_disable=. \
             Give a container a writable one, with the memory, pids and cpu controllers.",
        )],
    }
}

/// This process's cgroup for a v1 controller, or on v2 for the empty name.
fn membership(controller: &str) -> Option<PathBuf> {
    let path = get_cgroups_relative_paths().ok()?.remove(controller)?;
    Some(Path::new("/").join(path.trim_end_matches(CONTAINER_LEAF)))
}

/// The first controller that a v2 cgroup would need, and does not have.
fn lacking_controller(cgroup: &Path) -> Option<&'static str> {
    let listed = read(cgroup.join("cgroup.controllers")).unwrap_or_default();
    V2_CONTROLLERS.into_iter().find(|wanted| !listed.split(' ').any(|have| have == *wanted))
}

fn has_systemd() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

impl Place {
    /// `root` is the cgroup that shows at `mount`.
    fn find(mount: PathBuf, root: &Path, controller: &str) -> Option<Self> {
        let cgroup = membership(controller)?;
        let own = mount.join(cgroup.strip_prefix(root).ok()?).components().collect::<PathBuf>();
        own.join("cgroup.procs").exists().then_some(Self { mount, own })
    }

    fn ancestors(&self) -> impl Iterator<Item = &Path> {
        self.own.ancestors().take_while(|folder| folder.starts_with(&self.mount))
    }

    /// Whether a cgroup that has `sibling` is without `file`. A root cgroup often has neither.
    fn lacks(&self, file: &str, sibling: &str) -> bool {
        let mut cgroups = self.ancestors().map(PathBuf::from).chain(entries(&self.mount));
        cgroups.find(|folder| folder.join(sibling).exists()).is_some_and(|f| !f.join(file).exists())
    }

    fn lowest(&self, file: &str) -> Option<u64> {
        self.ancestors().filter_map(|folder| read(folder.join(file))?.parse().ok()).min()
    }

    fn is_writable(&self) -> bool {
        access(&self.own, Access::WRITE_OK).is_ok()
    }
}

impl Layout {
    fn discover() -> Result<Self, String> {
        if is_cgroup2_unified_mode() {
            let mount = V2::new().root();
            if let Some(controller) = lacking_controller(&mount) {
                return Err(format!("Cgroup v2 has no {controller} controller here."));
            }
            // A container without a cgroup namespace has one of the host's cgroups at the mount.
            let own = membership("").unwrap_or_default();
            let roots: Vec<_> = own.ancestors().collect();
            let place = roots.iter().rev().find_map(|root| Place::find(mount.clone(), root, ""));
            let place = place.ok_or("This process's cgroup is not under /sys/fs/cgroup.")?;
            let [memory, pids, cpu, cpu_accounting] = std::array::from_fn(|_| place.clone());
            return Ok(Self { is_v2: true, memory, pids, cpu, cpu_accounting });
        }
        let hierarchies = V1::new();
        let find = |controller: Controllers| {
            let name = controller.to_string();
            let mounted = hierarchies.get_mount_point(controller);
            mounted
                .and_then(|(mount, root)| Place::find(mount, &root, &name))
                .ok_or(format!("The {name} cgroup controller is not mounted here."))
        };
        Ok(Self {
            is_v2: false,
            memory: find(Controllers::Mem)?,
            pids: find(Controllers::Pids)?,
            cpu: find(Controllers::Cpu)?,
            cpu_accounting: find(Controllers::CpuAcct)?,
        })
    }

    fn pick<T>(&self, on_v1: T, on_v2: T) -> T {
        if self.is_v2 { on_v2 } else { on_v1 }
    }

    fn memory_file(&self) -> &'static str {
        self.pick("memory.limit_in_bytes", "memory.max")
    }

    fn features(&self) -> Check {
        let check = Check::named("cgroups");
        let needed = [
            (
                &self.memory,
                self.pick("memory.max_usage_in_bytes", "memory.peak"),
                self.memory_file(),
            ),
            (&self.pids, "pids.peak", "pids.max"),
            (
                &self.cpu,
                self.pick("cpu.cfs_quota_us", "cpu.max"),
                self.pick("cpu.shares", "cpu.weight"),
            ),
        ];
        match needed.iter().find(|(place, file, sibling)| place.lacks(file, sibling)) {
            Some((_, file, _)) => check.problem(
                format!("This kernel's cgroups have no {file}."),
                "Use Linux 6.1 or later, with CONFIG_CFS_BANDWIDTH, as stock kernels have.",
            ),
            None => check.ok(self.pick(
                "Version 1, with the memory, pids, cpu and cpuacct controllers.",
                "Version 2, with the memory, pids and cpu controllers.",
            )),
        }
    }

    fn delegation(&self) -> Check {
        let check = Check::named("delegation");
        let Some((obstacle, cure)) = self.obstacle() else {
            return check
                .ok(format!("jaild can make its cgroups in {}.", self.memory.own.display()));
        };
        let hint = match (self.is_v2, is_root()) {
            (true, _) if has_systemd() => return self.scope_from_systemd(),
            (true, _) | (false, true) => &format!("{cure}."),
            (false, false) => {
                "Use sudo, or a jaild that runs as root. Without root it needs cgroup v2 and systemd."
            }
        };
        check.problem(obstacle, hint)
    }

    /// Why jaild could not stay in this process's cgroup, and the cure.
    fn obstacle(&self) -> Option<(String, &'static str)> {
        let places = [&self.memory, &self.pids, &self.cpu, &self.cpu_accounting];
        if let Some(place) = places.iter().find(|place| !place.is_writable()) {
            let finding = format!("This user can't write the cgroup {}.", place.own.display());
            return Some((finding, cures::CGROUP_READ_ONLY));
        }
        if !self.is_v2 {
            return None;
        }
        let own = &self.memory.own;
        if let Some(controller) = lacking_controller(own) {
            let finding =
                format!("The {controller} controller is not delegated to {}.", own.display());
            return Some((finding, cures::CGROUP_CONTROLLERS));
        }
        let pids = read(own.join("cgroup.procs")).unwrap_or_default();
        // jaild moves a container's own processes aside.
        let is_container = !has_systemd() && pids.lines().any(|pid| pid == "1");
        // Only the root cgroup, which has no type, can both hold processes and hand controllers down.
        (pids.contains('\n') && !is_container && own.join("cgroup.type").exists()).then(|| {
            (format!("Other processes share the cgroup {}.", own.display()), cures::CGROUP_SHARED)
        })
    }

    fn scope_from_systemd(&self) -> Check {
        let check = Check::named("delegation");
        if !Path::new("/usr/bin/systemd-run").exists() {
            return check.problem(
                "There is no /usr/bin/systemd-run to ask for a delegated scope.",
                "Run jaild as a service with Delegate=yes.",
            );
        }
        if is_root() {
            return check.ok("systemd gives jaild a delegated scope.");
        }
        let uid = rustix::process::geteuid().as_raw();
        if !Path::new(&format!("/run/user/{uid}/systemd/private")).exists() {
            return check.problem(
                "This user has no systemd user manager to ask for a delegated scope.",
                format!(
                    "Log in normally, have root run `loginctl enable-linger {uid}`, {ROOT_DAEMON}."
                ),
            );
        }
        let manager = format!("user.slice/user-{uid}.slice/user@{uid}.service");
        match lacking_controller(&self.memory.mount.join(manager)) {
            None => check.ok("This user's systemd gives jaild a delegated scope."),
            Some(controller) => check.problem(
                format!("systemd does not delegate the {controller} controller to this user."),
                format!(
                    "Have root set `Delegate=memory pids cpu` with `systemctl edit user@.service` \
                     and log in again, {ROOT_DAEMON}."
                ),
            ),
        }
    }

    /// Limits above jaild bind all its jobs together.
    fn room(&self) -> Check {
        let check = Check::named("room");
        let system = rustix::system::sysinfo();
        let installed = system.totalram * u64::from(system.mem_unit);
        let (memory, pids) = if self.is_v2 && has_systemd() {
            // A new scope leaves this cgroup's limits behind.
            (installed, None)
        } else {
            let limit = self.memory.lowest(self.memory_file());
            (limit.map_or(installed, |limit| limit.min(installed)), self.pids.lowest("pids.max"))
        };
        let finding = format!(
            "All jobs together have {} of memory{}.",
            format_size(memory),
            pids.map(|pids| format!(" and {pids} processes")).unwrap_or_default()
        );
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        let needed = |limit| LimitSet::defaults().get(limit).unwrap_or_default() * cores;
        if memory >= needed(Limit::Memory) && pids.is_none_or(|pids| pids >= needed(Limit::Pids)) {
            return check.ok(finding);
        }
        check.warning(
            format!("{finding} That is less than a default job on each of {cores} cores may use."),
            "Raise the limits of the container or the unit, or lower `slots` in jaild.toml.",
        )
    }

    fn swap(&self) -> Check {
        let check = Check::named("swap");
        let file = self.pick("memory.memsw.limit_in_bytes", "memory.swap.max");
        let is_on = read("/proc/swaps").is_some_and(|swaps| swaps.lines().count() > 1);
        let hint = "Keep swap off (`swapoff -a`), or boot without swapaccount=0.";
        match (is_on, self.memory.lacks(file, self.memory_file())) {
            (false, false) => check.ok("It is off."),
            (true, false) => check.ok("It is on, and cgroups keep jobs out of it."),
            (false, true) => check.warning(
                format!("It is off. If it is turned on, jobs can use it: there is no {file}."),
                hint,
            ),
            (true, true) => check
                .problem(format!("It is on, and there is no {file} to keep jobs out of it."), hint),
        }
    }
}
