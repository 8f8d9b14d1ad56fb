//! The other sandboxes, and the commands that run a workload in a fresh one.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::ValueEnum;

use crate::error::Result;
use crate::process::command;
use crate::workload::{INSIDE, Workload};

/// isolate's boxes are numbered across the host, and graders start at 0.
const FIRST_BOX: usize = 900;

const BUBBLEWRAP: &str = "--unshare-all --die-with-parent --new-session --ro-bind /usr /usr \
    --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 \
    --proc /proc --dev /dev --tmpfs /tmp --chdir /tmp";
/// Without `--cg`, which needs the host set up for it and would only add to isolate's time.
const ISOLATE: &str = "--run --silent --processes=64 --full-env";
/// nsjail's default rlimits are too low for a compiler.
const NSJAIL: &str = "--mode o --really_quiet --keep_env --user 65534 --group 65534 \
    --rlimit_as max --rlimit_fsize max --rlimit_nofile max \
    -R /usr -R /bin -R /lib -R /lib64 -B /dev/null -R /dev/urandom -R /dev/random \
    --mount none:/tmp:tmpfs:size=67108864 --cwd /tmp";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Peer {
    Bubblewrap,
    Isolate,
    Nsjail,
}

/// bubblewrap with an image as its root, and a workspace. The command is still to be added.
pub fn bubblewrap_in(root: &Path, workspace: &Path) -> Result<Command> {
    let mut run = command(&Peer::Bubblewrap.program().ok_or("bubblewrap left the PATH")?);
    run.args(["--unshare-all", "--die-with-parent", "--new-session", "--ro-bind"]).arg(root);
    run.args("/ --proc /proc --dev /dev --tmpfs /tmp --bind".split(' ')).arg(workspace);
    run.args(["/workspace", "--chdir", "/workspace"]);
    Ok(run)
}

impl Peer {
    /// The sandboxes that can be measured.
    pub fn present(left_out: &[Self]) -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied().filter(|peer| peer.absence(left_out).is_none())
    }

    /// Why the sandbox is not measured, if it is not.
    pub fn absence(self, left_out: &[Self]) -> Option<&'static str> {
        if left_out.contains(&self) {
            return Some("was left out");
        }
        self.program().is_none().then_some("is not on PATH")
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Isolate => "isolate",
            Self::Nsjail => "nsjail",
        }
    }

    fn program(self) -> Option<PathBuf> {
        let name = if self == Self::Bubblewrap { "bwrap" } else { self.name() };
        let is_program = |path: &PathBuf| {
            path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
        };
        let path = std::env::var_os("PATH")?;
        std::env::split_paths(&path).map(|folder| folder.join(name)).find(is_program)
    }

    /// The commands of one run, and which of them runs the workload. Clients that run at once have
    /// different numbers.
    pub fn steps(self, workload: &Workload, client: usize) -> Result<(Vec<Command>, usize)> {
        let program = self.program().ok_or_else(|| format!("{} left the PATH", self.name()))?;
        let step = |flags: &str| {
            let mut step = command(&program);
            step.args((self == Self::Isolate).then(|| format!("--box-id={}", FIRST_BOX + client)));
            step.args(flags.split(' '));
            step
        };
        let mut run = step(match self {
            Self::Bubblewrap => BUBBLEWRAP,
            Self::Isolate => ISOLATE,
            Self::Nsjail => NSJAIL,
        });
        if let Some(file) = &workload.file {
            // Toolchains are reached through links in /etc.
            run.args(self.bind_flags(&file.folder.path().to_string_lossy(), INSIDE));
            run.args(self.bind_flags("/etc", "/etc"));
        }
        run.arg("--").args(&workload.argv);
        Ok(match self {
            Self::Isolate => (vec![step("--init"), run, step("--cleanup")], 1),
            _ => (vec![run], 0),
        })
    }

    /// The flags that show a folder read-only.
    fn bind_flags(self, outside: &str, inside: &str) -> Vec<String> {
        match self {
            Self::Bubblewrap => vec!["--ro-bind".into(), outside.into(), inside.into()],
            Self::Isolate => vec![format!("--dir={inside}={outside}")],
            Self::Nsjail => vec!["-R".into(), format!("{outside}:{inside}")],
        }
    }
}
