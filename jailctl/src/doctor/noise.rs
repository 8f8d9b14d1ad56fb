//! What makes one program's time differ from run to run. None of it stops a jail.

use std::collections::BTreeSet;
use std::path::Path;

use super::check::Check;
use super::kernel_files::{entries, read};

const CPU: &str = "/sys/devices/system/cpu";
/// The share of busy time, in percent, that a hypervisor may take unremarked.
const TOLERABLE_STEAL: f64 = 2.0;

pub fn checks() -> [Check; 8] {
    [governor(), turbo(), smt(), core_kinds(), huge_pages(), clock(), steal(), load()]
}

/// The values that the cores have in one of their files.
fn across_cores(file: &str) -> BTreeSet<String> {
    entries(CPU).filter_map(|core| read(core.join(file))).collect()
}

fn cpu_setting(file: &str) -> Option<String> {
    read(Path::new(CPU).join(file))
}

fn governor() -> Check {
    let check = Check::named("governor");
    let governors = across_cores("cpufreq/scaling_governor");
    match governors.iter().find(|governor| *governor != "performance") {
        Some(governor) => check.warning(
            format!("The '{governor}' governor slows idle cores, so a short job's time varies."),
            "Run `cpupower frequency-set --governor performance`.",
        ),
        None if governors.is_empty() => check.ok("This kernel does not set the cores' speed."),
        None => check.ok("Every core has the 'performance' governor."),
    }
}

fn turbo() -> Check {
    let check = Check::named("turbo");
    let switches = [("intel_pstate/no_turbo", "0", "1"), ("cpufreq/boost", "1", "0")];
    match switches.iter().find(|(file, on, _)| cpu_setting(file).as_deref() == Some(on)) {
        Some((file, _, off)) => check.warning(
            "Turbo boost is on, so a job runs faster on a quiet, cool host than in a rush.",
            format!("Write {off} to {CPU}/{file}."),
        ),
        None => check.ok("Turbo boost is off, or not this kernel's to set."),
    }
}

fn smt() -> Check {
    let check = Check::named("smt");
    if cpu_setting("smt/active").as_deref() != Some("1") {
        return check.ok("No two CPUs share a core, as far as this kernel can see.");
    }
    check.warning(
        "CPUs share cores (SMT), so one job can slow another and watch its timing.",
        format!("Write off to {CPU}/smt/control, or halve `slots` in jaild.toml."),
    )
}

fn core_kinds() -> Check {
    let check = Check::named("core-kinds");
    if across_cores("cpu_capacity").len() < 2 && !Path::new("/sys/devices/cpu_atom").exists() {
        return check.ok("All cores are of one kind.");
    }
    check.warning(
        "There are fast and slow cores, so a job's time depends on where it lands.",
        "Keep jaild on one kind, with `cpu_affinity` in jaild.toml.",
    )
}

fn huge_pages() -> Check {
    const SETTING: &str = "/sys/kernel/mm/transparent_hugepage/enabled";
    let check = Check::named("huge-pages");
    if !read(SETTING).is_some_and(|choices| choices.contains("[always]")) {
        return check.ok("No job gets transparent huge pages unless it asks.");
    }
    check.warning(
        "Transparent huge pages are always on, so a job's time and memory depend on how many are free.",
        format!("Write madvise to {SETTING}."),
    )
}

fn clock() -> Check {
    const SETTING: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    let check = Check::named("clock");
    match read(SETTING).as_deref() {
        Some(slow @ ("hpet" | "acpi_pm" | "jiffies" | "refined-jiffies")) => check.warning(
            format!("The clock source is {slow}, which is slow or coarse to read."),
            format!("Write tsc or kvm-clock to {SETTING}, where available_clocksource lists it."),
        ),
        Some(source) => check.ok(format!("The clock source is {source}.")),
        None => check.ok("The kernel does not show its clock source."),
    }
}

fn steal() -> Check {
    let check = Check::named("steal-time");
    let statistics = read("/proc/stat").unwrap_or_default();
    let all_cores = statistics.lines().next().unwrap_or_default();
    let ticks: Vec<f64> = all_cores.split_whitespace().skip(1).flat_map(str::parse).collect();
    let [user, nice, system, _idle, _iowait, irq, softirq, stolen, ..] = ticks[..] else {
        return check.ok("The kernel does not count it.");
    };
    let percent = 100.0 * stolen / (user + nice + system + irq + softirq + stolen).max(1.0);
    let finding = format!("A hypervisor has taken {percent:.1}% of the busy time since boot.");
    if percent <= TOLERABLE_STEAL {
        return check.ok(finding);
    }
    check.warning(finding, "Use dedicated cores, or mark by --cpu and leave --wall generous.")
}

fn load() -> Check {
    let check = Check::named("load");
    let average = read("/proc/loadavg").and_then(|line| line.split(' ').nth(1)?.parse().ok());
    let cores = rustix::thread::sched_getaffinity(None).map(|cores| cores.count());
    let (Some::<f64>(average), Ok(cores)) = (average, cores) else {
        return check.ok("The kernel does not show it.");
    };
    let finding = format!("The load over five minutes is {average:.1}, on {cores} cores.");
    if average <= f64::from(cores) + 1.0 {
        return check.ok(finding);
    }
    check.warning(
        format!("{finding} Jobs would wait for a core on their wall clock."),
        "Move other work off this host, or lower `slots` in jaild.toml.",
    )
}
