//! The jobs of the soak, and what each must give.

use std::io::Read;
use std::thread::sleep;
use std::time::Duration;

use jaild_protocol::client::{Area, Captured, Connection, Input, Request};
use jaild_protocol::units::{KIB, MIB};
use jaild_protocol::{Job, Limit, Outcome, OutputPolicy, Verdict};

use crate::daemon::Daemon;
use crate::error::Result;
use crate::process::built;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Echo,
    Files,
    Failure,
    Crash,
    Sleeper,
    Spinner,
    Flood,
    FatalFlood,
    Hog,
    DiskHog,
    ForkLoop,
    Escape,
    FixedLoop,
    KilledEarly,
    KilledRunning,
}

/// Each kind, how many of every hundred jobs it is, and what it does.
pub const MIX: [(Kind, usize, &str); 15] = [
    (Kind::Echo, 43, "prints its own number"),
    (Kind::Files, 20, "reads a file and its input, and has a file collected"),
    (Kind::Failure, 8, "exits 3"),
    (Kind::Crash, 3, "aborts"),
    (Kind::Sleeper, 1, "sleeps past 20 ms of wall time"),
    (Kind::Spinner, 1, "spins past 10 ms of CPU time"),
    (Kind::Flood, 4, "writes 2 MB past a cap of 16 KB"),
    (Kind::FatalFlood, 2, "the same, where that ends the job"),
    (Kind::Hog, 3, "touches 64 MB under a limit of 8 MB"),
    (Kind::DiskHog, 2, "writes 4 MB to a disk of 1 MB"),
    (Kind::ForkLoop, 4, "tries 100 forks under a limit of 8 processes"),
    (Kind::Escape, 2, "asks for a user namespace"),
    (Kind::FixedLoop, 1, "the fixed loop"),
    (Kind::KilledEarly, 3, "its jailctl gets SIGKILL within 20 ms of starting"),
    (Kind::KilledRunning, 3, "its jailctl gets SIGKILL while it runs"),
];

const OUTPUT_CAP: u64 = 16 * KIB;
const FLOOD: u64 = 2 * MIB;

impl Kind {
    /// The kind of job `number`. Any hundred in a row hold the whole mix, shuffled by a stride.
    pub fn of(number: usize) -> Self {
        let mut hundred = MIX.iter().flat_map(|&(kind, share, _)| std::iter::repeat_n(kind, share));
        hundred.nth(number * 37 % 100).unwrap_or(Self::Echo)
    }

    /// None for a job whose client is killed first.
    pub fn verdict(self) -> Option<Verdict> {
        Some(match self {
            Self::Echo | Self::Files | Self::Flood | Self::FixedLoop => Verdict::Ok,
            Self::Failure => Verdict::Exit,
            Self::Crash => Verdict::Signal,
            Self::Sleeper => Verdict::WallTime,
            Self::Spinner => Verdict::CpuTime,
            Self::FatalFlood => Verdict::Output,
            Self::Hog => Verdict::Memory,
            Self::DiskHog => Verdict::Disk,
            Self::ForkLoop => Verdict::Pids,
            Self::Escape => Verdict::Denied,
            Self::KilledEarly | Self::KilledRunning => return None,
        })
    }

    /// Runs job `number`. Anything but the expected result is an error.
    pub fn run(
        self,
        number: usize,
        daemon: &Daemon,
        connection: &mut Connection,
    ) -> Result<Option<Outcome>> {
        let Some(verdict) = self.verdict() else {
            return self.kill_a_client(number, daemon).map(|()| None);
        };
        let token = format!("{number}\n");
        let run = connection.capture(&self.request(&token)?)?;
        if run.outcome.verdict != verdict || !self.did_its_work(&run, &token) {
            let stdout = String::from_utf8_lossy(&run.stdout[..run.stdout.len().min(80)]);
            return Err(format!("it printed {stdout:?}, and gave {:?}", run.outcome).into());
        }
        Ok(Some(run.outcome))
    }

    fn request(self, token: &str) -> Result<Request<'_>> {
        let sh = |script| Request::new(Job::new(["sh", "-c", script]));
        let (mut request, limit) = match self {
            Self::Echo => (Request::new(Job::new(["echo", token.trim()])), None),
            Self::Files => {
                let mut request = sh("read a <in; read b; echo $a; echo $b >out");
                request.files.add_bytes("in", token.as_bytes())?;
                request.input = Input::Bytes(token.as_bytes());
                request.job.collect = vec!["out".into()];
                (request, None)
            }
            Self::Failure => (sh("exit 3"), None),
            Self::Crash => (sh("kill -ABRT $$"), None),
            Self::Sleeper => (sh("exec sleep 60"), Some((Limit::Wall, 20))),
            Self::Spinner => (sh("while :; do :; done"), Some((Limit::Cpu, 10))),
            Self::Flood | Self::FatalFlood => {
                (program(&format!("flood 1 {FLOOD} 65536"))?, Some((Limit::Output, OUTPUT_CAP)))
            }
            Self::Hog => (program("hog 64")?, Some((Limit::Memory, 8 * MIB))),
            Self::DiskHog => (sh("exec head -c 4M /dev/zero >big"), Some((Limit::Disk, MIB))),
            Self::ForkLoop => (program("forks 100")?, Some((Limit::Pids, 8))),
            Self::Escape => (Request::new(Job::new(["unshare", "--user", "true"])), None),
            Self::FixedLoop => (program("fixed-loop")?, None),
            Self::KilledEarly | Self::KilledRunning => return Err("jailctl submits it".into()),
        };
        if let Some((limit, amount)) = limit {
            request.job.limits.set(limit, amount);
        }
        if self == Self::FatalFlood {
            request.job.on_output_limit = OutputPolicy::Kill;
        }
        Ok(request)
    }

    fn did_its_work(self, run: &Captured, token: &str) -> bool {
        let prints = |text: &str| run.stdout == text.as_bytes();
        let is_capped = run.stdout.len() as u64 == OUTPUT_CAP;
        match self {
            Self::Echo => prints(token),
            Self::Files => {
                prints(token)
                    && run.files.get("out").is_some_and(|out| out.bytes == token.as_bytes())
            }
            Self::Failure => run.outcome.exit_code == Some(3),
            Self::Crash => run.outcome.signal.as_deref() == Some("SIGABRT"),
            Self::Flood => is_capped && run.outcome.stdout.bytes == FLOOD,
            Self::FatalFlood => is_capped,
            Self::ForkLoop => prints("7 EAGAIN\n"),
            _ => prints(""),
        }
    }

    /// A job that outlived its client would hold its slot for ten minutes, and show as a leak.
    fn kill_a_client(self, number: usize, daemon: &Daemon) -> Result<()> {
        let mut jailctl = daemon.jailctl();
        jailctl.args(["run", "--wall", "10m", "--"]);
        jailctl.args(["sh", "-c", "sleep 600 & echo; wait"]);
        let mut client = jailctl.spawn()?;
        let mut waited = Ok(());
        match client.stdout.as_mut() {
            Some(stdout) if self == Self::KilledRunning => waited = stdout.read_exact(&mut [0]),
            _ => sleep(Duration::from_micros(number as u64 * 7919 % 20_000)),
        }
        client.kill()?;
        match client.wait()?.code() {
            Some(status) => Err(format!("jailctl exited {status} before it was killed").into()),
            None => Ok(waited?),
        }
    }
}

/// One of the programs that scripts/bench compiles, with its arguments.
fn program(line: &str) -> Result<Request<'static>> {
    let name = line.split(' ').next().unwrap_or(line);
    let mut request = Request::new(Job::new(format!("/program/{line}").split(' ')));
    request.files.add_path(&built(name)?, name, Area::Program)?;
    Ok(request)
}
