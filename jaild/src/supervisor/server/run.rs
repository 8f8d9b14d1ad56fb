//! Launches one job in its jail, watches it until its last process is gone, and reports what it saw.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::task::Poll;
use std::time::Duration;

use jaild_policy::{Call, Grant, Policy};
use jaild_protocol::explain::Activity;
use jaild_protocol::{Limits, OutputPolicy, frame};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::client::Abort;
use super::client_io::ClientIo;
use super::clocks::{Clock, Clocks, PairTallies};
use super::denials::Denials;
use super::gvisor;
use super::idling::Idling;
use super::ipc::{STEP_TIMEOUT, too_slow, when_some};
use super::jail::{Jail, JobFds, died};
use super::output::Output;
use super::plan::Plan;
use super::queue::Seat;
use super::spool::Unread;
use super::sys;
use super::terminal::Terminal;
use super::verdict::{ExecFailure, Observed, Stop};

use jaild::common::error::{Blame, Context, Error, Result as HostResult};
use jaild::unprivileged::cgroup::LimitOwner;
use jaild::unprivileged::message::{Demand, FromInit, FromJob, JobEnd, ToInit, now};

/// A job that ends sooner than this is not worth watching more closely.
const SHORT_JOB: Duration = Duration::from_millis(4);

/// What a run needs besides its jail and its client.
pub struct RunConfig<'a> {
    pub plan: &'a Plan,
    pub policy: &'a Policy,
    /// As read back so far.
    pub limits: Limits,
    pub own_input: Option<BorrowedFd<'a>>,
    pub null: BorrowedFd<'a>,
    pub cores: usize,
    pub pair: Option<PairTallies>,
    pub seat: Option<Seat>,
    pub unread: Unread<'a>,
}

struct Run<'a> {
    jail: &'a mut Jail,
    plan: &'a Plan,
    limits: Limits,
    outputs: [Output<'a>; 2],
    denials: Denials<'a>,
    terminal: Option<Terminal>,
    idling: Option<Idling>,
    /// The terminal's input, until the program has started.
    unconnected_input: Option<OwnedFd>,
    has_ended_input: bool,
    oom_alarm: Option<AsyncFd<OwnedFd>>,
    brake_alarm: Option<AsyncFd<OwnedFd>>,
    unread: Unread<'a>,
    clocks: Clocks,
    /// The cgroup's CPU time at the launch.
    cpu_at_launch: Duration,
    /// When init was asked for a measurement that has not come yet.
    measuring_since: Option<Duration>,
    /// When the job process was last listened to.
    last_look: Duration,
    has_started: bool,
    /// The job process has closed its channel.
    has_left: bool,
    exec_failure: Option<(i32, bool)>,
    is_watched: bool,
    is_watching_input: bool,
    /// When the job was last seen waiting for input, and its CPU time then.
    last_input_wait: Option<(Duration, Duration)>,
    /// Why and when the job was killed.
    stopped: Option<(Stop, Duration)>,
    activity: Activity,
}

pub async fn run(
    jail: &mut Jail,
    fds: JobFds,
    io: &mut ClientIo<'_>,
    config: RunConfig<'_>,
) -> Result<Observed, Abort> {
    let RunConfig { plan, policy, limits, mut own_input, null, cores, pair, seat, unread } = config;
    let brake_alarm = jail.cgroup.brake_alarm().filter(|_| seat.is_some());
    let brake_alarm = brake_alarm
        .map(|alarm| sys::watch(alarm.try_clone_to_owned()?, Interest::PRIORITY))
        .transpose()
        .context("watch for memory events")?;

    if let Some(typed) = &plan.typed_input {
        if let Some(file) = own_input.take() {
            jail.init.type_input(typed, limits.cpus, file, fds.stdin.as_fd())?;
        }
    }
    let mut terminal = fds.terminal;
    let unconnected_input = match &mut terminal {
        // Until the program runs, a Ctrl-C would be lost, or would end the daemon's own process.
        Some(terminal) => terminal.resize(io.client.window).map(|()| Some(fds.stdin))?,
        None => io.input.connect(fds.stdin).map(|()| None)?,
    };
    // Before the launch, so that a client that has not had it knows that nothing ran.
    if plan.announce_start {
        io.client.send(frame::STARTED, &[])?;
        io.client.flush_now()?;
    }
    let launched = now();
    let cpu_at_launch = jail.launch(plan, own_input)?;
    let mut run = Run {
        oom_alarm: fds.oom_alarm,
        brake_alarm,
        unread,
        jail,
        plan,
        limits,
        outputs: [
            Output::new(fds.stdout, 0, limits.output, null).of_terminal(terminal.is_some()),
            Output::new(fds.stderr, 1, limits.output, null),
        ],
        denials: Denials::new(policy, &plan.spec),
        terminal,
        idling: seat.map(|seat| Idling::new(seat, plan.announce_idle)),
        unconnected_input,
        has_ended_input: false,
        clocks: Clocks::new(launched, &limits, cores, pair),
        cpu_at_launch,
        measuring_since: None,
        last_look: launched,
        has_started: false,
        has_left: false,
        exec_failure: None,
        is_watched: false,
        is_watching_input: false,
        last_input_wait: None,
        stopped: None,
        activity: Activity::Busy,
    };
    let ending = run.watch(io).await;
    if ending.is_err() && run.idling.is_some() {
        // Its jail is about to be destroyed. The first error says more than this one would.
        drop(run.stop(Stop::Cancel));
    }
    let ending = ending?;
    run.jail.init.is_idle = true;
    Ok(run.observe(ending, io, policy)?)
}

impl Run<'_> {
    async fn watch(&mut self, io: &mut ClientIo<'_>) -> Result<JobEnd, Abort> {
        if let Some(call) = self.jail.init.early_call.take() {
            self.answer(&call)?;
        }
        loop {
            tokio::task::coop::consume_budget().await;
            self.tend_terminal(io)?;
            let next_look = self.tend_slot_and_files(io)?;
            if self.has_left && !self.is_watching_input && io.input.is_final() {
                self.is_watching_input = true;
                self.jail.init.send(&ToInit::WatchInput)?;
            }
            let wake = match self.stopped {
                Some((_, at)) => at + STEP_TIMEOUT,
                None if !self.has_started => self.last_look + SHORT_JOB,
                None if !self.has_left => self.next_reading().min(self.last_look + SHORT_JOB),
                None => self.next_reading(),
            };
            // Asked here too, since a branch that is always ready would beat the timer every time.
            if now() >= wake {
                self.read_clocks(io)?;
                continue;
            }
            let [stdout, stderr] = &self.outputs;
            // Slots bound how many jobs' unread output piles up, and the spool bounds that of the others.
            let takes_output = self.idling.as_ref().is_none_or(Idling::has_first_slot)
                || self.unread.note(io.client.unsent() as u64)
                || io.client.has_room();
            tokio::select! {
                heard = self.jail.init.recv() => match heard?.message {
                    FromInit::Ended(ending) => return Ok(ending),
                    FromInit::Call(call) => self.answer(&call)?,
                    // A failure after a stop, or after another failure, only follows from that.
                    FromInit::GvisorFailed(why) if self.stopped.is_none() => {
                        self.jail.gvisor.get_or_insert_default().failure.get_or_insert(why);
                    }
                    FromInit::WaitingForInput => self.check_input_wait(io)?,
                    FromInit::Measured(demand) => self.take_measurement(demand, io)?,
                    FromInit::Reader { is_found, cost } => {
                        if let (Some(idling), None) = (&mut self.idling, self.stopped) {
                            idling.note_reader(is_found, cost, self.jail)?;
                        }
                    }
                    FromInit::Updated { done, used } => {
                        if let Some(updates) = &mut io.updates {
                            updates.note_disk_use(used);
                            updates.answer(done.map_err(Into::into), io.client)?;
                        }
                    }
                    _ => {}
                },
                () = tokio::time::sleep(wake.min(next_look).saturating_sub(now())) => {}
                () = when_some(self.idling.as_ref().map(|idling| idling.seat.called())) => {}
                alarm = when_some(self.oom_alarm.as_ref().map(|it| wait_for_alarm(it, Interest::READABLE))) => {
                    alarm?;
                    if self.jail.cgroup.out_of_memory()?.is_some() {
                        self.stop(Stop::Memory)?;
                    } else if let (Some(idling), None) = (&mut self.idling, self.stopped) {
                        idling.note_short_of_memory();
                    }
                }
                alarm = when_some(self.brake_alarm.as_ref().map(|it| wait_for_alarm(it, Interest::PRIORITY))) => {
                    alarm?;
                    if let (Some(idling), true) = (&mut self.idling, self.jail.cgroup.is_outgrowing_hold()?) {
                        idling.note_short_of_memory();
                    }
                }
                arrived = stdout.arrival(), if takes_output => self.forward(arrived.map(|()| 0)?, io).await?,
                arrived = stderr.arrival() => self.forward(arrived.map(|()| 1)?, io).await?,
                served = io.step() => served?,
            }
            if io.is_cancelled {
                self.stop(Stop::Cancel)?;
            }
        }
    }

    fn tend_terminal(&mut self, io: &mut ClientIo) -> HostResult<()> {
        let Some(terminal) = &mut self.terminal else { return Ok(()) };
        terminal.resize(io.client.window)?;
        if let Some(master) = self.unconnected_input.take_if(|_| self.has_left) {
            io.input.connect(master)?;
        }
        if io.input.is_closed() && !std::mem::replace(&mut self.has_ended_input, true) {
            self.jail.init.send(&ToInit::EndInput)?;
        }
        Ok(())
    }

    /// Returns when it is next due.
    fn tend_slot_and_files(&mut self, io: &mut ClientIo) -> Result<Duration, Abort> {
        if !self.has_left || self.stopped.is_some() {
            return Ok(Duration::MAX);
        }
        if let Some(idling) = &mut self.idling {
            idling.tend(self.jail, io)?;
        }
        // A throttled job might hold a folder's lock for long, and init would wait for it.
        if let Some(updates) =
            io.updates.as_mut().filter(|_| self.idling.as_ref().is_none_or(Idling::is_running))
        {
            updates.forward(&self.jail.init, io.client)?;
        }
        Ok(self.idling.as_ref().map_or(Duration::MAX, Idling::next_look))
    }

    /// A job that waits for a slot is as good as starved.
    fn note_demand(&mut self, demand: Demand, used: Duration) {
        let waited = self.idling.as_ref().map_or(Duration::ZERO, Idling::waited);
        self.clocks.note(Demand { runnable: demand.runnable + waited, ..demand }, used);
    }

    fn answer(&mut self, call: &Call) -> HostResult<()> {
        match self.denials.record_call(call) {
            // The call gets no answer: its thread sleeps until it is killed.
            true => self.stop(Stop::Forbidden),
            false => self.jail.init.send(&ToInit::Refuse),
        }
    }

    /// Takes in all that the job process has said so far.
    fn catch_up(&mut self) -> HostResult<()> {
        // It says at most that it starts, that it could not, and nothing more.
        for _ in 0..3 {
            if self.has_left {
                break;
            }
            let Poll::Ready(message) = self.jail.poll_job()? else { break };
            self.note(message)?;
        }
        self.last_look = now();
        Ok(())
    }

    fn note(&mut self, message: Option<FromJob>) -> HostResult<()> {
        match message {
            Some(FromJob::Starting { mut at, stack, mut address_space }) => {
                if self.jail.gvisor.is_some() {
                    // gVisor has a clock of its own.
                    at = self.clocks.launched;
                    let room = gvisor::mapped_stack(stack);
                    address_space = address_space.map(|bytes| bytes.saturating_sub(room));
                }
                (self.has_started, self.clocks.start) = (true, at);
                if let Some(wall) = self.jail.head_start() {
                    self.clocks.charge(wall, self.jail.start_up_cpu());
                }
                self.limits = Limits { stack, address_space, ..self.limits };
            }
            Some(FromJob::ExecFailed { errno, found }) => self.exec_failure = Some((errno, found)),
            Some(FromJob::Failed(error)) => return Err(error),
            Some(FromJob::Parked) | None => self.has_left = true,
        }
        Ok(())
    }

    fn read_clocks(&mut self, io: &ClientIo) -> HostResult<()> {
        if self.stopped.is_some() {
            return Err(too_slow("kill the job"));
        }
        self.catch_up()?;
        if !self.has_started {
            let is_overdue = now() > self.clocks.start + STEP_TIMEOUT;
            return if is_overdue { Err(too_slow("start the job")) } else { Ok(()) };
        }
        if !std::mem::replace(&mut self.is_watched, true) {
            self.jail.init.send(&ToInit::Watch(self.clocks.launched))?;
        }
        self.check_clocks(self.cpu_since_launch()?, io)?;
        match self.measuring_since {
            Some(since) if now() >= since + STEP_TIMEOUT => Err(too_slow("time the job")),
            None if self.stopped.is_none() && now() >= self.clocks.next_measurement() => {
                self.measuring_since = Some(now());
                self.jail.init.send(&ToInit::Measure)
            }
            _ => Ok(()),
        }
    }

    fn next_reading(&self) -> Duration {
        let overdue = self.measuring_since.map(|since| since + STEP_TIMEOUT);
        self.clocks.next_reading().min(overdue.unwrap_or_else(|| self.clocks.next_measurement()))
    }

    fn cpu_since_launch(&self) -> HostResult<Duration> {
        Ok(self.jail.cgroup.cpu_time()?.saturating_sub(self.cpu_at_launch))
    }

    fn take_measurement(&mut self, demand: Demand, io: &ClientIo) -> HostResult<()> {
        let used = self.cpu_since_launch()?;
        self.measuring_since = None;
        self.note_demand(demand, used);
        self.check_clocks(used, io)
    }

    fn check_clocks(&mut self, used: Duration, io: &ClientIo) -> HostResult<()> {
        let Some(clock) = self.clocks.read(now(), used + self.jail.start_up_cpu()) else {
            return Ok(());
        };
        if clock == Clock::Wall && self.clocks.was_idle() {
            self.activity =
                if io.input.is_dry() { Activity::AwaitingInput } else { Activity::Idle };
        }
        self.stop(Stop::Clock(clock))
    }

    /// Init looks at one thread after another, so only two sightings with next to no CPU time
    /// between them show that nothing at all is running.
    fn check_input_wait(&mut self, io: &ClientIo) -> HostResult<()> {
        let (at, used) = (now(), self.jail.cgroup.cpu_time()?);
        let previous =
            std::mem::replace(&mut self.last_input_wait, io.input.is_dry().then_some((at, used)));
        match previous.zip(self.last_input_wait) {
            Some(((then, used_then), _)) if used.saturating_sub(used_then) * 50 <= at - then => {
                self.stop(Stop::Input)
            }
            _ => Ok(()),
        }
    }

    async fn forward(&mut self, stream: usize, io: &mut ClientIo<'_>) -> HostResult<()> {
        self.outputs[stream].forward(io.client)?;
        if self.outputs[stream].is_cut() {
            if self.plan.on_output_limit == OutputPolicy::Kill {
                self.stop(Stop::Output)?;
            }
            // A flood must not delay other jobs' clocks.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn stop(&mut self, why: Stop) -> HostResult<()> {
        if self.stopped.is_some() {
            return Ok(());
        }
        self.stopped = Some((why, now()));
        self.jail.init.send(&ToInit::Kill)?;
        self.jail.cgroup.lift_cpu_quota()
    }

    /// Every process of the job is gone, so all that it wrote or said can be read without waiting.
    fn observe(
        mut self,
        ending: JobEnd,
        io: &mut ClientIo<'_>,
        policy: &Policy,
    ) -> HostResult<Observed> {
        self.catch_up()?;
        for output in &mut self.outputs {
            while output.forward(io.client)? {}
        }
        let mut usage = self.jail.cgroup.usage()?;
        usage.cpu = usage.cpu.saturating_sub(self.cpu_at_launch);
        self.note_demand(ending.demand, usage.cpu);
        usage.cpu += self.jail.start_up_cpu();
        let mut was_killed_by_another = ending.died_before_exec && self.stopped.is_none();
        if let Some(gvisor) = &self.jail.gvisor {
            if self.stopped.is_none() || gvisor.failure.is_some() {
                gvisor.check(&usage, &ending, &self.limits)?;
            }
            gvisor.account(&mut usage, &ending);
            was_killed_by_another = false;
        }
        if (!self.has_started || was_killed_by_another) && !io.is_cancelled {
            let is_own_limit = usage.out_of_memory == Some(LimitOwner::Job);
            return Err(if is_own_limit {
                let error = Error::new("start the job", "its memory limit is too low");
                error.hint("Ask for more memory").blame(Blame::MemoryLimit)
            } else {
                died("job")
            });
        }
        if !self.plan.spec.has_bridge {
            self.denials.record_network_attempts(ending.network_attempts);
        }
        let streams = self.outputs.each_ref().map(Output::summary);
        self.jail
            .spent
            .extend(self.outputs.map(|output| output.pipe).into_iter().chain(self.oom_alarm));
        let command = &self.plan.launch.argv[0];
        Ok(Observed {
            ending,
            wall: ending.demand.at.saturating_sub(self.clocks.start) + self.clocks.head_start,
            starved: self.clocks.starved(),
            is_past_wall: self.clocks.is_past_wall(),
            usage,
            limits: self.limits,
            stop: self.stopped.map(|(why, _)| why),
            is_cancelled: io.is_cancelled,
            activity: self.activity,
            input_lines: io.input.lines(),
            on_output_limit: self.plan.on_output_limit,
            streams,
            refused: self.denials.refused,
            exec_failure: self.exec_failure.map(|(errno, found)| ExecFailure {
                command: command.clone(),
                errno,
                found,
                turned_off: execution_turned_off(policy, self.plan.spec.grant, command),
            }),
        })
    }
}

async fn wait_for_alarm(alarm: &AsyncFd<OwnedFd>, interest: Interest) -> HostResult<()> {
    alarm
        .ready(interest)
        .await
        .map(|mut ready| ready.clear_ready())
        .context("watch for memory events")
}

/// The sentence of a capability that the job lacks, and that would let it run `command`.
fn execution_turned_off(policy: &Policy, grant: Grant, command: &str) -> Option<String> {
    let path = std::path::Path::new(jaild_policy::paths::WORK).join(command);
    let mut capabilities = policy.table.capabilities.iter().enumerate();
    capabilities
        .find(|(index, lacked)| {
            !grant.capabilities.contains(*index)
                && lacked.execute.iter().any(|folder| path.starts_with(folder))
        })
        .filter(|_| command.contains('/'))
        .map(|(_, lacked)| lacked.off.clone())
}
