//! The course of one job: plan, upload, queue, jail, run, verdict, delivery.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::time::Duration;

use jaild_protocol::text::printable;
use jaild_protocol::{Job, Outcome, Refusal, Unmappable, Verdict, frame, image};
use rustix::fs::{Mode, SealFlags, SeekFrom, fchmod, fcntl_add_seals, seek};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout_at};

use super::builder::Loaded;
use super::client::{Abort, Client};
use super::client_io::ClientIo;
use super::daemon::Daemon;
use super::gvisor;
use super::input::Input;
use super::ipc::when_some;
use super::jail::Jail;
use super::pair::PairMember;
use super::passed::Passed;
use super::plan::Plan;
use super::queue::{Claim, Ticket};
use super::run::{self, RunConfig};
use super::updates::Updates;
use super::verdict;
use jaild::common::error::{Blame, Context, Error, Result as HostResult};
use jaild::unprivileged::message::{Collected, Collection, LaunchFd};

/// A `J` frame up to this size is not counted against the spool; the connections bound those.
const SMALL_JOB: usize = 16 << 10;
/// What the names in `not_collected` may add up to, so that a result fits in a frame.
const MAX_SKIPPED_BYTES: usize = 64 << 10;
const FILE_PIECE: u64 = 256 << 10;
const RETIRE_DELAY: Duration = Duration::from_millis(1);

/// One connection.
pub struct Session<'a> {
    pub daemon: &'a Rc<Daemon>,
    /// The config that the current request is served under.
    pub loaded: Rc<Loaded>,
    pub client: Client,
    pub uid: u32,
    /// Set from when a job enters the queue until its last frame is sent. A drain waits for these.
    pub unanswered: Option<Rc<()>>,
}

/// A job that has ended, and has given its slot back.
struct Finished {
    outcome: Outcome,
    collected: Option<(Collection, File)>,
}

impl Daemon {
    /// Waits for a slot of the job's own, or for its half of a pair's.
    async fn admit(
        &self,
        claim: Claim,
        pair: Option<&str>,
    ) -> Result<(Option<Ticket>, Option<PairMember>), Refusal> {
        if let Some(name) = pair {
            return Ok((None, Some(self.pairs.admit(name, claim, &self.queue).await?)));
        }
        let mut ticket = self.queue.enter(claim)?;
        ticket.admitted().await.map(|()| (Some(ticket), None))
    }

    /// Destroys a used jail, and orders its successor. Where another is ready, that work waits a
    /// moment, or it would compete with the client that is just reading its result.
    fn retire(self: &Rc<Self>, jail: Jail, loaded: Rc<Loaded>, plan: Plan, cpu: Duration) {
        let (daemon, can_wait) = (self.clone(), self.pool.has_ready(&plan));
        let retire = move || {
            drop(jail);
            daemon.pool.replace(&loaded, &plan, cpu, daemon.queue.load().running);
        };
        if !can_wait {
            return retire();
        }
        spawn_local(async {
            sleep(RETIRE_DELAY).await;
            retire();
        });
    }
}

impl Session<'_> {
    /// Serves the job in a `J` frame, up to queueing its result for the client.
    pub async fn job(&mut self, payload: Vec<u8>) -> Result<Verdict, Abort> {
        let (daemon, loaded) = (self.daemon, self.loaded.clone());
        let mut plan = self.plan(&payload)?;
        let request_bytes = payload.len().saturating_sub(SMALL_JOB) as u64;
        drop(payload);

        let mut jail = None;
        let mut finished = self.execute(&mut plan, request_bytes, &mut jail).await;
        self.client.restart_pace();
        // In the usual case the whole answer leaves here, before any work on the jail delays it.
        let mut is_delivered = false;
        if let Ok(Finished { outcome, collected: None }) = &finished {
            if self.client.has_room() {
                is_delivered = true;
                if let Err(abort) = self
                    .client
                    .send_json(frame::RESULT, outcome)
                    .and_then(|()| self.client.flush_now())
                {
                    finished = Err(abort);
                }
            }
        }
        let profile = &loaded.settings.policy.profiles[plan.spec.grant.profile].name;
        let queue_key = printable(&plan.queue_key);
        if let Some(jail) = jail {
            let is_unanswered = jail.runtime.as_ref().is_some_and(|runtime| !runtime.has_answered);
            if is_unanswered && matches!(finished, Err(Abort::Refused(_))) {
                let why = Error::explained("a warm runtime did not take its program");
                daemon.pool.pause_warm(&plan, &why);
            }
            let cpu = Duration::from_secs_f64(
                finished.as_ref().map_or(0.0, |it| it.outcome.cpu_ms) / 1000.0,
            );
            let cpu = cpu.saturating_sub(jail.start_up_cpu());
            daemon.retire(jail, loaded.clone(), plan, cpu);
        }

        let finished = finished.inspect_err(|abort| {
            if matches!(abort, Abort::Gone) {
                tracing::info!(caller_uid = self.uid, profile, "job abandoned by its client");
            }
        })?;
        let Outcome { verdict, wall_ms, starved_ms, cpu_ms, queue_ms, memory_peak, .. } =
            finished.outcome;
        daemon.stats.borrow_mut().count_outcome(&finished.outcome);
        tracing::info!(
            caller_uid = self.uid,
            queue_key,
            profile,
            boundary = finished.outcome.boundary.name(),
            verdict = verdict.name(),
            wall_ms,
            starved_ms,
            cpu_ms,
            queue_ms,
            memory_peak,
            "job of uid {}: {}",
            self.uid,
            verdict.name()
        );

        if !is_delivered {
            self.deliver(finished).await?;
        }
        Ok(verdict)
    }

    fn plan(&mut self, payload: &[u8]) -> Result<Plan, Abort> {
        // First, so that a refused job leaves its descriptors to no other.
        let passed = self.client.passed.take();
        let mut plan = Plan::new(Job::parse(payload)?, Some(self.uid), &self.loaded.settings)?;
        match plan.spec.folders.iter().filter(|folder| folder.is_passed).count() {
            // They came with a later job, which the client sent without waiting.
            0 => self.client.passed = passed,
            folders => plan.passed = Some(Passed::check(passed, folders)?),
        }
        Ok(plan)
    }

    /// Leaves the jail in `used`, for the caller to destroy.
    async fn execute(
        &mut self,
        plan: &mut Plan,
        request_bytes: u64,
        used: &mut Option<Jail>,
    ) -> Result<Finished, Abort> {
        let (daemon, loaded) = (self.daemon, &self.loaded);
        let settings = &loaded.settings;
        let claim = Claim {
            uid: self.uid,
            key: plan.queue_key.clone(),
            priority: plan.priority,
            memory: match plan.spec.has_gvisor {
                true => gvisor::reserved_memory(plan.limits.memory, settings.memory),
                false => plan.limits.memory,
            },
            has_terminal: plan.launch.fd == LaunchFd::Terminal && !plan.keep_slot,
        };
        daemon.queue.check(&claim)?;
        let updates = Updates::new(&daemon.spool, self.uid, settings, plan.limits.disk);
        let mut io = ClientIo::new(&mut self.client, Input::new(plan.input), Some(updates));
        let (limits, boundary) = (plan.limits, plan.boundary());
        let cancelled =
            || Ok(Finished { outcome: verdict::cancelled(limits, boundary), collected: None });

        let has_files = !plan.files.is_empty();
        let sizes: Vec<u64> =
            has_files.then_some(plan.file_bytes).into_iter().chain(plan.input.seekable).collect();
        let mut lease = daemon.spool.charge(self.uid, 0);
        lease.check(request_bytes + sizes.iter().sum::<u64>(), settings.spool)?;
        lease.grow(request_bytes, settings.spool)?;
        let Some(mut uploads) = io.upload(&sizes, &mut lease, settings).await? else {
            return cancelled();
        };
        let mut own_input = plan
            .input
            .seekable
            .and_then(|_| uploads.pop())
            .map(seal)
            .transpose()?
            .map(OwnedFd::from);

        let arrived = Instant::now();
        self.unanswered = Some(daemon.unanswered.clone());
        let Some(admitted) =
            io.run_unless_cancelled(daemon.admit(claim, plan.pair.as_deref())).await?
        else {
            return cancelled();
        };
        let (ticket, mut member) = admitted?;
        daemon.spool.check_overdraft(self.uid, settings.spool)?;
        // The slot is held until the jail is there, or cancelled jobs could pile up builds.
        let (taken, served) = io.run_to_end(daemon.take_jail(loaded, plan)).await;
        plan.passed = None;
        if let Err(Error { blame: Blame::Unmappable(paths), .. }) = &taken {
            io.client.send_json(frame::UNMAPPABLE, &Unmappable { paths: paths.clone() })?;
        }
        let (jail, mut fds) = taken?;
        let jail = used.insert(jail);
        served?;
        if let Some(file) = &jail.image_environment {
            plan.adopt_environment(&read_environment(file)?);
        }
        let populating = jail.populate(
            &limits,
            std::mem::take(&mut plan.files),
            uploads.first().map(File::as_fd),
        );
        let Some(limits) = io.run_unless_cancelled(populating).await? else { return cancelled() };
        drop(uploads);
        let limits = limits?;
        if let Some(member) = &mut member {
            let Some(joined) = io.run_unless_cancelled(member.join(&mut fds)).await? else {
                return cancelled();
            };
            own_input = Some(joined?);
        }
        if plan.launch.fd == LaunchFd::Terminal {
            let Some(slave) = io.run_unless_cancelled(jail.open_terminal(&mut fds)).await? else {
                return cancelled();
            };
            own_input = Some(slave?);
        }
        let pinned = settings.pin_cores.then(|| daemon.cores.pin(plan.limits.cpus.ceil() as usize));
        plan.launch.cores.extend(pinned.iter().flat_map(|pinned| &pinned.cores));
        let terminal = own_input.as_ref().filter(|_| plan.launch.fd == LaunchFd::Terminal);
        let (terminal, is_typed) = (terminal.map(OwnedFd::as_fd), plan.typed_input.is_some());
        let starting = jail.start_gvisor(&limits, &plan.launch.cores, terminal, is_typed);
        let Some(started) = io.run_unless_cancelled(starting).await? else { return cancelled() };
        started?;
        let queue_ms = verdict::milliseconds(arrived.elapsed());

        let config = RunConfig {
            plan,
            policy: &settings.policy,
            limits,
            own_input: own_input.as_ref().map(OwnedFd::as_fd),
            null: daemon.null.as_fd(),
            cores: daemon.host.machine_cores,
            pair: member.as_mut().and_then(|member| member.tallies.take()),
            seat: ticket.as_ref().and_then(Ticket::seat),
            unread: daemon.spool.unread(self.uid, settings.spool),
        };
        let observed = tokio::select! {
            biased;
            observed = run::run(jail, fds, &mut io, config) => observed?,
            Err(error) = when_some(member.as_mut().map(|member| member.drain_after_partner(daemon.null.as_fd()))) => return Err(error.into()),
        };
        let mut outcome = verdict::judge(observed)?;
        let pair_end = member.map(PairMember::end).transpose()?;
        outcome.ended_first = pair_end.as_ref().map(|(is_first, _slot)| *is_first);
        (outcome.queue_ms, outcome.warm) = (queue_ms, jail.runtime.is_some());
        (outcome.forked, outcome.boundary) = (jail.head_start().is_some(), boundary);
        if plan.collect.is_empty() {
            return Ok(Finished { outcome, collected: None });
        }
        // The job has its verdict, so a cancellation from here on comes too late.
        let (collected, served) =
            io.run_to_end(jail.init.collect(std::mem::take(&mut plan.collect))).await;
        let (collection, bytes) = served.and(collected.map_err(Abort::from))?;
        Ok(Finished { outcome, collected: Some((collection, bytes.into())) })
    }

    /// Sends the rest of the output, the collected files and the result, at the client's pace.
    async fn deliver(
        &mut self,
        Finished { mut outcome, collected }: Finished,
    ) -> Result<(), Abort> {
        let collected_bytes = collected
            .as_ref()
            .map(|(_, bytes)| bytes.metadata())
            .transpose()
            .context("measure the collected files")?;
        let held =
            self.client.unsent() as u64 + collected_bytes.map_or(0, |metadata| metadata.len());
        let _lease = self.daemon.spool.charge(self.uid, held);
        if let Some((Collection { entries, skipped, special }, bytes)) = collected {
            let mut offset = 0;
            for entry in entries {
                self.flush_until(Client::has_room).await?;
                match entry {
                    Collected::Folder(folder) => {
                        self.client.send_json(frame::COLLECTED_FOLDER, &folder)?
                    }
                    Collected::Link(link) => self.client.send_json(frame::COLLECTED_LINK, &link)?,
                    Collected::File(file) => {
                        self.client.send_json(frame::COLLECTED_FILE, &file)?;
                        self.send_bytes(&bytes, offset, offset + file.size).await?;
                        offset += file.size;
                    }
                }
            }
            note_skipped(&mut outcome, skipped);
            let listed = outcome.not_collected.iter().filter(|name| special.contains(*name));
            outcome.special_files = listed.cloned().collect();
        }
        self.flush_until(Client::has_room).await?;
        self.client.send_json(frame::RESULT, &outcome)
    }

    /// Writes, and meanwhile drops what a client still sends for the job that has ended.
    pub async fn flush_until(&mut self, is_done: fn(&Client) -> bool) -> Result<(), Abort> {
        while !is_done(&self.client) {
            let deadline = self.client.paced_until + self.loaded.settings.idle_timeout;
            let listening = !self.client.is_holding();
            let frame = timeout_at(deadline, self.client.step(listening))
                .await
                .map_err(|_| Abort::Gone)??;
            if let Some(frame) = frame.filter(|frame| {
                ![frame::INPUT, frame::CANCEL, frame::FILE_BYTES, frame::UPDATE]
                    .contains(&frame.kind)
            }) {
                self.client.hold(frame);
            }
        }
        Ok(())
    }

    async fn send_bytes(&mut self, bytes: &File, start: u64, end: u64) -> Result<(), Abort> {
        for offset in (start..end).step_by(FILE_PIECE as usize) {
            let mut piece = vec![0; (end - offset).min(FILE_PIECE) as usize];
            bytes.read_exact_at(&mut piece, offset).context("read a collected file")?;
            self.client.send(frame::FILE_BYTES, &piece)?;
            self.flush_until(Client::has_room).await?;
        }
        Ok(())
    }
}

fn read_environment(file: &OwnedFd) -> HostResult<String> {
    let mut bytes = vec![0; image::MAX_ENVIRONMENT as usize];
    let length =
        rustix::io::pread(file, &mut bytes[..], 0).context("read the image's environment")?;
    Ok(String::from_utf8_lossy(&bytes[..length]).into_owned())
}

/// Makes an upload fit to be the job's stdin: it can be read, and neither changed nor executed.
fn seal(input: File) -> HostResult<File> {
    fcntl_add_seals(
        &input,
        SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL,
    )
    .and_then(|()| fchmod(&input, Mode::from_raw_mode(0o444)))
    .and_then(|()| seek(&input, SeekFrom::Start(0)))
    .context("seal the job's input")?;
    Ok(input)
}

fn note_skipped(outcome: &mut Outcome, skipped: Vec<(String, String)>) {
    let (total, mut bytes) = (skipped.len(), 0);
    for (name, why) in skipped {
        bytes += name.len() + why.len();
        let is_last = bytes > MAX_SKIPPED_BYTES;
        let (name, why) = if is_last {
            ("...".into(), format!("and {} more", total - outcome.not_collected.len()))
        } else {
            (name, why)
        };
        outcome.not_collected.push(name.clone());
        outcome.not_collected_reasons.insert(name, why);
        if is_last {
            break;
        }
    }
}
