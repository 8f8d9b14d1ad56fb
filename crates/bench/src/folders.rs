//! `true` in an image and a workspace, small and large, beside bubblewrap with the same binds.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::comparison::{JAILCTL, Schedule, interleave};
use crate::daemon::Daemon;
use crate::error::Result;
use crate::options::Options;
use crate::peers::{Peer, bubblewrap_in};
use crate::process::run_checked;
use crate::runners::{process, times};
use crate::summary::{Bound::AtMost, Summary};
use crate::table::Table;

const TRUE: &str = "/usr/bin/true";
const FILE_SIZE: usize = 4096;
const FILES: [usize; 2] = [10, 20_000];

pub fn measure(options: &Options, summary: &mut Summary) -> Result<Table> {
    // Jobs can't be shown a store in /tmp.
    let site = tempfile::Builder::new().prefix("jaild-bench-").tempdir_in("/var/tmp")?;
    run_checked(Command::new("chmod").arg("755").arg(site.path()))?;
    let store = site.path().join("store");
    let daemon = Daemon::with(options, &[&format!("image_dir = {store:?}")])?;
    let schedule = Schedule::for_latency(options);
    let title = format!("`true` in an image and a workspace: {} runs each", options.samples);
    let mut table = Table::new(title, &["files in each", "run by", "median", "p99"]);
    for files in FILES {
        let (name, workspace) = (files.to_string(), site.path().join(files.to_string()));
        fill(&workspace, files)?;
        let mut import = daemon.jailctl();
        run_checked(import.args(["image", "import", "--include-private", &name]).arg(&workspace))?;

        let mut jailctl = daemon.jailctl();
        jailctl.args(["run", "--image", &name, "--workspace"]).arg(&workspace);
        let mut commands = vec![(JAILCTL, jailctl)];
        if Peer::Bubblewrap.absence(&options.without).is_none() {
            let root = store.join(&name).join(jaild_protocol::image::ROOT);
            for mount_point in ["dev", "proc", "tmp", "workspace"] {
                fs::create_dir(root.join(mount_point))?;
            }
            commands.push((Peer::Bubblewrap.name(), bubblewrap_in(&root, &workspace)?));
        }
        let mut runners = Vec::from_iter(commands.into_iter().map(|(name, mut command)| {
            command.args(["--", TRUE]);
            (name, process(command))
        }));
        let mut medians = Vec::new();
        for (runs, (runner, _)) in interleave(&mut runners, &schedule)?.iter().zip(&runners) {
            let times = times(runs);
            let [median, p99] = times.cells([50, 99]);
            table.row([name.clone(), runner.to_string(), median, p99]);
            medians.push(times.median());
        }
        let ratio = medians.get(1).map(|bubblewrap| medians[0] / bubblewrap);
        let work = format!("an image and a workspace of {files} files each");
        summary.judge(&work, ratio, AtMost(1.5), " × bubblewrap");
    }
    Ok(table)
}

/// Makes a tree that serves as both image and workspace: `true`, its libraries, and data.
fn fill(root: &Path, files: usize) -> Result<()> {
    for number in 0..files {
        let folder = root.join(format!("usr/share/{}", number / 100));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(number.to_string()), [b'x'; FILE_SIZE])?;
    }
    let script = r"cp -L --parents $0 $(ldd $0 | grep -o '/[^ ]*') .";
    run_checked(Command::new("sh").args(["-ec", script, TRUE]).current_dir(root))
}
