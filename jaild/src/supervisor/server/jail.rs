//! One jail in the supervisor's hands, from the builder's answer to its launch.

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use jaild_policy::Call;
use jaild_protocol::{Limits, TypedInput};
use rustix::process::{Resource, getrlimit};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::builder::{BuilderClient, Loaded};
use super::gvisor::{self, Gvisor};
use super::ipc::{self, AsyncChannel, in_time};
use super::plan::Plan;
use super::snapshot::Snapshot;
use super::sys;
use super::terminal::Terminal;
use super::warm::Runtime;
use crate::settings::Host;
use jaild::common::channel::{Channel, Received};
use jaild::common::error::{Context, Error, Result};
use jaild::common::request::{JailId, JailSpec, PassedId, Request, Stamp};
use jaild::unprivileged::cgroup::{JobCgroup, Quota};
use jaild::unprivileged::message::{
    Boot, Collection, FromInit, FromJob, InputFile, Launch, LaunchFd, Setup, ToInit,
};

const RECV_STEP: &str = "receive from the job process";

/// Dropping it closes init's channel, and so destroys the jail.
pub struct Jail {
    pub init: Init,
    /// Not watched, since each message would wake the supervisor while the job starts.
    pub job: Channel<Launch, FromJob>,
    /// In a warm jail, what the job process has become.
    pub runtime: Option<Runtime>,
    pub gvisor: Option<Gvisor>,
    /// Its lock keeps the image from being deleted.
    pub image_environment: Option<OwnedFd>,
    pub cgroup: JobCgroup,
    /// What the host was like when its template was made.
    pub stamp: Stamp,
    /// Descriptors of a job that has ended. Closing them takes time, so that waits for the result.
    pub spent: Vec<AsyncFd<OwnedFd>>,
    /// The canary calls that init's own filter refuses.
    pub refused_calls: Vec<String>,
    host: Host,
    /// What init last set up, and the disk limit that it read back.
    prepared: Option<(Setup, u64)>,
}

/// The descriptors that are used only once the job runs. They are watched from the start, which
/// takes that work off the job's path.
pub struct JobFds {
    pub stdin: OwnedFd,
    pub stdout: AsyncFd<OwnedFd>,
    pub stderr: AsyncFd<OwnedFd>,
    /// Where there is one, `stdin` and `stdout` are its master.
    pub terminal: Option<Terminal>,
    pub oom_alarm: Option<AsyncFd<OwnedFd>>,
}

pub struct Init {
    channel: AsyncChannel<ToInit, FromInit>,
    id: JailId,
    builder: Rc<BuilderClient>,
    /// Nothing runs in the jail, and init is listening, so closing the channel is enough.
    pub is_idle: bool,
    /// A call that a warm runtime made before it had its job.
    pub early_call: Option<Call>,
}

pub fn died(process: &str) -> Error {
    Error::new("keep the jail alive", format_args!("its {process} process was killed or crashed"))
        .hint("The host may be short of memory: run the job again")
}

/// A job inherits the daemon's RLIMIT_NPROC, and a fork that fails on it leaves no record. Init counts too.
fn check_process_rlimit(pids: u64) -> Result<()> {
    match getrlimit(Resource::Nproc).current {
        Some(most) if most <= pids => Err(Error::new(
            format_args!("allow the job {pids} processes"),
            format_args!("jaild inherited a hard limit of {most}"),
        )
        .hint("Ask for fewer pids, or start jaild under `ulimit -Hu unlimited`")),
        _ => Ok(()),
    }
}

impl Jail {
    /// Builds a jail, and waits until its job process is fenced in. The `limits` are a guess at
    /// those of its job, which saves that job the writes.
    pub async fn build(
        loaded: Rc<Loaded>,
        host: Host,
        spec: JailSpec,
        passed: Option<PassedId>,
        limits: Limits,
    ) -> Result<(Self, JobFds)> {
        let (has_image, gvisor) = (spec.image.is_some(), spec.has_gvisor.then(Gvisor::default));
        let (built, mut descriptors) =
            loaded.builder.build(loaded.generation, spec, passed).await?;
        let init = Init {
            channel: AsyncChannel::new(descriptors.take()?.into())?,
            id: built.id,
            builder: loaded.builder.clone(),
            is_idle: false,
            early_call: None,
        };
        let job = Channel::from(descriptors.take()?);
        let (stdin, stdout, stderr) =
            (descriptors.take()?, descriptors.take()?, descriptors.take()?);
        let files = descriptors.take_named(built.cgroup_files)?;
        let mut jail = Self {
            init,
            job,
            runtime: None,
            gvisor,
            image_environment: has_image.then(|| descriptors.take()).transpose()?,
            cgroup: JobCgroup::new(host.cgroup, files),
            stamp: built.stamp,
            spent: Vec::new(),
            refused_calls: Vec::new(),
            host,
            prepared: None,
        };
        jail.prepare(&limits, Vec::new(), None).await?;
        match in_time("fence the job in", jail.recv_from_job()).await? {
            Some(Received { message: FromJob::Parked, .. }) => {}
            Some(Received { message: FromJob::Failed(error), .. }) => return Err(error),
            _ => return Err(died("job")),
        }
        jail.init.send(&ToInit::NoteParked)?;
        jail.limit_cgroup(&limits)?;
        let watch = |descriptor: OwnedFd| sys::watch(descriptor, Interest::READABLE);
        let watch_pipe = |pipe| {
            rustix::io::ioctl_fionbio(&pipe, true).context("prepare the job's output")?;
            watch(pipe).context("watch the job's output")
        };
        let oom_alarm = jail.cgroup.oom_alarm().map(|alarm| watch(alarm.try_clone_to_owned()?));
        let fds = JobFds {
            stdin,
            stdout: watch_pipe(stdout)?,
            stderr: watch_pipe(stderr)?,
            terminal: None,
            oom_alarm: oom_alarm.transpose().context("watch for OOM events")?,
        };
        Ok((jail, fds))
    }

    /// Waits for the job process's next message. None once it has closed its channel.
    async fn recv_from_job(&self) -> Result<Option<Received<FromJob>>> {
        ipc::once_readable(self.job.as_fd(), || self.job.try_recv()).await.context(RECV_STEP)
    }

    /// Makes a parked jail a warm one.
    pub async fn start_runtime(
        &mut self,
        fds: &JobFds,
        launch: &Launch,
        snapshot: Option<Rc<Snapshot>>,
    ) -> Result<()> {
        if let Some(stale) = snapshot.as_ref().filter(|snapshot| snapshot.stamp != self.stamp) {
            stale.is_outdated.set(true);
        }
        let snapshot = snapshot.filter(|snapshot| !snapshot.is_outdated.get());
        let outputs = [fds.stdout.as_fd(), fds.stderr.as_fd()];
        self.runtime =
            Some(Runtime::start(&self.job, &self.cgroup, outputs, launch, snapshot).await?);
        self.init.note_runtime().await
    }

    /// Starts the jail's gVisor, if it has one that is not running yet. `terminal` is a slave.
    pub async fn start_gvisor(
        &mut self,
        limits: &Limits,
        pinned: &[usize],
        terminal: Option<BorrowedFd<'_>>,
        has_typed_input: bool,
    ) -> Result<()> {
        if self.gvisor.as_ref().is_none_or(|gvisor| gvisor.is_started) {
            return Ok(());
        }
        let Setup { cores, memory, .. } = self.setup(limits);
        let boot = Boot {
            cores,
            memory,
            pinned: pinned.into(),
            has_terminal: terminal.is_some(),
            has_typed_input,
        };
        self.limit_cgroup(&Limits { cpus: limits.cpus.max(1.0), ..*limits })?;
        self.init.is_idle = false;
        self.gvisor.get_or_insert_default().start(&self.job, &boot, terminal).await?;
        self.limit_cgroup(limits)?;
        self.init.note_runtime().await
    }

    /// What the job is charged for its warm start.
    pub fn start_up_cpu(&self) -> Duration {
        self.runtime.as_ref().map_or(Duration::ZERO, |runtime| runtime.start_up_cpu)
    }

    /// For a forked job: the wall time that it is charged.
    pub fn head_start(&self) -> Option<Duration> {
        Some(self.runtime.as_ref()?.fork.as_ref()?.1)
    }

    /// Puts a new terminal in the place of the job's pipes. Returns its slave, for the launch.
    pub async fn open_terminal(&mut self, fds: &mut JobFds) -> Result<OwnedFd> {
        let Received { message: FromInit::Terminal, mut descriptors } =
            self.init.ask("open a terminal", ToInit::OpenTerminal, None).await?
        else {
            return Err(died("init"));
        };
        let terminal = fds.terminal.insert(Terminal::new(descriptors.take()?));
        fds.stdin = terminal.duplicate()?;
        fds.stdout = sys::watch(terminal.duplicate()?, Interest::READABLE)
            .context("watch the job's terminal")?;
        descriptors.take()
    }

    /// The next thing that a launched job's process has said, without waiting.
    pub fn poll_job(&mut self) -> Result<Poll<Option<FromJob>>> {
        let said = match &mut self.runtime {
            Some(runtime) => runtime.try_recv(),
            // The channel has been inside gVisor.
            None if self.gvisor.is_some() => {
                self.job.try_recv_short().map(|said| said.map(|said| said.message))
            }
            None => self.job.try_recv().map(|said| said.map(|said| said.message)),
        };
        match said {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Poll::Pending),
            other => other.map(Poll::Ready).context(RECV_STEP),
        }
    }

    /// False where one of its processes has died while it was parked.
    pub fn is_alive(&mut self) -> bool {
        self.poll_job().is_ok_and(|said| said.is_pending())
    }

    /// Starts the job. Returns the cgroup's CPU time until now.
    pub fn launch(&mut self, plan: &Plan, input: Option<BorrowedFd>) -> Result<Duration> {
        self.init.is_idle = false;
        if let Some((runtime, warm)) = self.runtime.as_mut().zip(plan.warm.as_ref()) {
            return runtime.hand_over(&warm.arguments, input).map(|()| runtime.cpu_when_ready);
        }
        let cpu_before = self.cgroup.cpu_time()?;
        let Some(gvisor) = &mut self.gvisor else {
            return ipc::send(&self.job, &plan.launch, input.as_slice()).map(|()| cpu_before);
        };
        gvisor.own_memory = self.cgroup.memory_now()?;
        // gVisor has had the terminal and the cores since its start.
        let input = input.filter(|_| plan.launch.fd == LaunchFd::Input);
        let fd = input.map_or(LaunchFd::Nothing, |_| LaunchFd::Input);
        let room = gvisor::mapped_stack(plan.launch.stack);
        let address_space = plan.launch.address_space.map(|bytes| bytes + room);
        let launch = Launch { fd, cores: Vec::new(), address_space, ..plan.launch.clone() };
        ipc::send(&self.job, &launch, input.as_slice()).map(|()| cpu_before)
    }

    /// Places the files and applies all limits but the rlimits. Returns them as read back.
    pub async fn populate(
        &mut self,
        limits: &Limits,
        files: Vec<InputFile>,
        bytes: Option<BorrowedFd<'_>>,
    ) -> Result<Limits> {
        check_process_rlimit(self.quota(limits).pids)?;
        let disk = self.prepare(limits, files, bytes).await?;
        let Quota { memory, pids, millicores } = self.limit_cgroup(limits)?;
        Ok(Limits { memory, pids, cpus: millicores as f64 / 1000.0, disk, ..*limits })
    }

    pub fn limit_cgroup(&mut self, limits: &Limits) -> Result<Quota> {
        let found = self.cgroup.limit(self.quota(limits))?;
        Ok(if self.gvisor.is_some() { gvisor::without_allowance(found) } else { found })
    }

    fn quota(&self, limits: &Limits) -> Quota {
        let millicores = (limits.cpus * 1000.0).round() as u64;
        let own = Quota { memory: limits.memory, pids: limits.pids, millicores };
        if self.gvisor.is_some() { gvisor::with_allowance(own) } else { own }
    }

    fn setup(&self, limits: &Limits) -> Setup {
        let cores = (limits.cpus.ceil() as u64).min(self.host.machine_cores as u64);
        Setup { disk: limits.disk, cores, memory: limits.memory }
    }

    async fn prepare(
        &mut self,
        limits: &Limits,
        files: Vec<InputFile>,
        bytes: Option<BorrowedFd<'_>>,
    ) -> Result<u64> {
        let setup = self.setup(limits);
        if let Some((_, disk)) =
            self.prepared.filter(|(prepared, _)| *prepared == setup && files.is_empty())
        {
            return Ok(disk);
        }
        match self.init.ask("prepare the jail", ToInit::Prepare(setup, files), bytes).await?.message
        {
            FromInit::Prepared { disk, refused_calls } => {
                self.refused_calls = refused_calls;
                Ok(self.prepared.insert((setup, disk)).1)
            }
            _ => Err(died("init")),
        }
    }
}

impl Init {
    pub fn send(&self, message: &ToInit) -> Result<()> {
        self.channel.send(message, &[])
    }

    pub fn type_input(
        &self,
        typed: &TypedInput,
        cpus: f64,
        file: BorrowedFd,
        pipe: BorrowedFd,
    ) -> Result<()> {
        self.channel.send(&ToInit::TypeInput(typed.clone(), cpus), &[file, pipe])
    }

    pub fn update(&self, files: Vec<InputFile>, bytes: BorrowedFd) -> Result<()> {
        self.channel.send(&ToInit::Update(files), &[bytes])
    }

    pub async fn recv(&self) -> Result<Received<FromInit>> {
        match self.channel.recv().await? {
            Some(Received { message: FromInit::Failed(error), .. }) => Err(error),
            other => other.ok_or_else(|| died("init")),
        }
    }

    async fn ask(
        &mut self,
        step: &str,
        message: ToInit,
        descriptor: Option<BorrowedFd<'_>>,
    ) -> Result<Received<FromInit>> {
        self.is_idle = false;
        let sent = self.channel.send(&message, descriptor.as_slice());
        // An init that has already failed has left its reason, which says more than a broken pipe.
        if sent.as_ref().is_err_and(|error| {
            !error.is(rustix::io::Errno::PIPE) && !error.is(rustix::io::Errno::CONNRESET)
        }) {
            sent?;
        }
        let mut answer = in_time(step, self.recv()).await?;
        // Init reports no second call before the first is answered.
        if let FromInit::Call(call) = answer.message {
            self.early_call = Some(call);
            answer = in_time(step, self.recv()).await?;
        }
        self.is_idle = true;
        Ok(answer)
    }

    async fn note_runtime(&mut self) -> Result<()> {
        match self.ask("start a runtime", ToInit::NoteRuntime, None).await?.message {
            FromInit::Noted => Ok(()),
            _ => Err(died("init")),
        }
    }

    /// What was found, and a memfd with the files' bytes.
    pub async fn collect(&mut self, names: Vec<String>) -> Result<(Collection, OwnedFd)> {
        match self.ask("collect the files", ToInit::Collect(names), None).await? {
            Received { message: FromInit::Collected(collection), mut descriptors } => {
                Ok((collection, descriptors.take()?))
            }
            _ => Err(died("init")),
        }
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        if !self.is_idle {
            self.builder.send_or_log(&Request::Destroy(self.id));
        }
    }
}
