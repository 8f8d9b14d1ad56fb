//! A task, from its request until its last socket is closed.

use std::sync::Arc;
use std::time::Duration;

use futures_util::SinkExt;
use futures_util::future::join;
use jaild_protocol::client::Files;
use jaild_protocol::{Outcome, Refusal, RefusalCode, RefusalKind, Verdict};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tungstenite::Message;

use super::monitor::{self, Announcer, News};
use super::phases::{self, Compiled, Exceeded, Report};
use super::socket::{self, Awaited, Socket};
use super::spec::Spec;
use super::task::{Role, Task, Tasks};
use super::terminal;
use super::tester::Testers;
use crate::Shared;
use crate::daemon::Work;
use crate::quota::Reservation;

/// How long a result waits for Moodle.
const RESULT_LIFETIME: Duration = Duration::from_secs(300);
/// Moodle never tries again, so a full or restarting daemon is waited for this long.
const BUSY_PATIENCE: Duration = Duration::from_secs(15 * 60);
const TRIES_AFTER_FAULTS: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How long the browser shows a limit's message before `close:` removes it.
const READING_TIME: Duration = Duration::from_secs(2);

/// What the tasks of all keys share.
pub struct Vpl {
    pub gateway: Shared,
    pub tasks: Tasks,
    testers: Testers,
}

struct Life {
    vpl: Arc<Vpl>,
    task: Arc<Task>,
    news: Announcer,
}

/// One of [`phases::evaluate`] and [`phases::compile`].
type Step<T> = fn(&mut Work, &Spec, &Files, &dyn Fn(&'static str)) -> Result<T, Refusal>;

impl Vpl {
    pub fn new(gateway: Shared) -> Self {
        Self { gateway, tasks: Tasks::default(), testers: Testers::default() }
    }

    /// Starts the task, which keeps its `place` until it is over.
    pub fn start(
        self: &Arc<Self>,
        task: Arc<Task>,
        spec: Spec,
        has_monitor: bool,
        place: Reservation,
    ) {
        let monitor = has_monitor.then(|| task.expect(Role::Monitor));
        let terminal = task.is_interactive.then(|| task.expect(Role::Terminal));
        let (news, heard) = mpsc::unbounded_channel();
        let life = Life { vpl: self.clone(), task: task.clone(), news };
        // The gateway does not exit while this receiver exists.
        let (vpl, stopping) = (self.clone(), self.gateway.stopping.subscribe());
        tokio::spawn(async move {
            let watching = async {
                if let Some(monitor) = monitor {
                    monitor::serve(&task, monitor, heard).await;
                }
            };
            // A task of its own, so that a panic in it still leads to the clean-up.
            drop(join(tokio::spawn(life.run(spec, terminal, has_monitor)), watching).await);
            vpl.tasks.remove(&task);
            drop((place, task));
            // The answer to `getresult` may still be on its way.
            if *stopping.borrow() {
                sleep(RETRY_PAUSE).await;
            }
        });
    }
}

impl Life {
    async fn run(self, spec: Spec, terminal: Option<Awaited>, has_monitor: bool) {
        self.tell(News::State("starting"));
        let mut socket = None;
        let work = async {
            match terminal {
                Some(terminal) => self.interact(spec, terminal, has_monitor, &mut socket).await,
                None => self.evaluate(spec).await,
            }
        };
        let exceeded = tokio::select! {
            exceeded = work => exceeded,
            () = self.task.ended() => None,
        };
        // The browser drops its terminal at `close:`, so the output must have arrived by then.
        if let Some(socket) = socket {
            socket::close(socket).await;
        }
        if let Some(exceeded) = exceeded {
            self.tell(News::Text(match exceeded {
                Exceeded::Time => "message:timeout".into(),
                Exceeded::Memory { mib } => format!("message:outofmemory:{mib}MiB"),
            }));
            sleep(READING_TIME).await;
        }
    }

    async fn evaluate(&self, spec: Spec) -> Option<Exceeded> {
        let report = match self.in_turn(spec, phases::evaluate).await {
            Ok(Ok(report)) => report,
            Ok(Err(exceeded)) => return Some(exceeded),
            Err(refusal) => Report { compilation: apology(&refusal), execution: None },
        };
        // A mark is never dropped for lack of room. New requests are refused instead.
        let size = report.compilation.len() + report.execution.as_ref().map_or(0, String::len);
        self.task.memory.resize_within(size as u64, |_| u64::MAX);
        *self.task.report.lock() = Some(report);
        self.tell(News::Retrieve);
        sleep(RESULT_LIFETIME).await;
        None
    }

    /// Run, Debug and `directrun`. It leaves the terminal's socket open, in `socket`.
    async fn interact(
        &self,
        spec: Spec,
        terminal: Awaited,
        has_monitor: bool,
        socket: &mut Option<Socket>,
    ) -> Option<Exceeded> {
        let (gateway, settings, mut terminal) =
            (&self.vpl.gateway, spec.settings.clone(), Some(terminal));
        if !has_monitor {
            *socket = Some(socket::opened(terminal.take()?).await?);
        }
        let Compiled { text, home } =
            match self.in_turn(spec, phases::compile).await.and_then(|it| self.hold(it)) {
                Ok(Ok(compiled)) => compiled,
                Ok(Err(exceeded)) => return Some(exceeded),
                Err(refusal) => Compiled { text: apology(&refusal), home: None },
            };
        if let Some(socket) = socket.as_mut().filter(|_| home.is_none()) {
            socket.send(Message::text(&text)).await.ok()?;
        }
        self.tell(News::Text(format!("compilation:{text}")));
        drop(text);
        let home = home?;
        if let Some(terminal) = terminal {
            self.tell(News::Text("run:terminal".into()));
            *socket = socket::opened(terminal).await;
        }
        let socket = socket.as_mut()?;
        self.tell(News::State("starting"));
        let mut began = None;
        let ended = loop {
            match terminal::run(gateway, &self.task, &settings, &home, socket, &self.news).await {
                Err(refusal) if is_worth_waiting(&refusal, &mut began) => sleep(RETRY_PAUSE).await,
                ended => break ended.transpose()?,
            }
        };
        let exceeded =
            ended.as_ref().ok().and_then(|outcome| Exceeded::by(outcome, settings.memory));
        if let Some(line) = last_line(&ended, exceeded) {
            socket.send(Message::text(format!("\r\nJail: {line}\n"))).await.ok()?;
        }
        exceeded
    }

    /// Counts the home that a terminal keeps in the gateway's memory, in place of the request.
    fn hold(
        &self,
        compiled: Result<Compiled, Exceeded>,
    ) -> Result<Result<Compiled, Exceeded>, Refusal> {
        let size =
            compiled.as_ref().ok().and_then(|it| it.home.as_ref()).map_or(0, |home| home.len());
        // Students choose these sizes. Large homes leave room for small ones, and all for requests.
        let capacity = self.vpl.gateway.bodies.capacity;
        let quarters = if size as u64 > capacity / 64 { 1 } else { 3 };
        let fits = self.task.memory.resize(size as u64, capacity / 4 * quarters);
        let full = "the files of running programs fill the gateway's --body-memory";
        fits.then_some(compiled).ok_or_else(|| Refusal::busy(full))
    }

    /// Does `step` in the key's turn, and again after a refusal that may pass.
    async fn in_turn<T: Send + 'static>(&self, spec: Spec, step: Step<T>) -> Result<T, Refusal> {
        let (gateway, caller) = (&self.vpl.gateway, &self.task.caller);
        let tester = self.vpl.testers.files(gateway, caller, &spec).await.unwrap_or_default();
        let (inputs, mut began, mut faults) = (Arc::new((spec, tester)), None, 0);
        loop {
            let (inputs, news, own) = (inputs.clone(), self.news.clone(), gateway.clone());
            let work = move |work: &mut Work| {
                own.access.recheck(work.caller)?;
                step(work, &inputs.0, &inputs.1, &|word| {
                    news.send(News::State(word)).unwrap_or_default()
                })
            };
            let refusal = match gateway.daemon.work(caller, None, work).await {
                Err(refusal) => refusal,
                done => return done,
            };
            faults += u32::from(refusal.kind == RefusalKind::Host);
            let may_pass = refusal.kind == RefusalKind::Host
                && refusal.code != RefusalCode::ToolchainMissing
                && faults < TRIES_AFTER_FAULTS;
            if !(may_pass || is_worth_waiting(&refusal, &mut began)) {
                return Err(refusal);
            }
            self.tell(News::State("starting"));
            sleep(RETRY_PAUSE).await;
        }
    }

    fn tell(&self, news: News) {
        // `directrun` has no monitor.
        self.news.send(news).unwrap_or_default();
    }
}

/// `began` is the time of the first such refusal, so that the time in the queue does not count.
fn is_worth_waiting(refusal: &Refusal, began: &mut Option<Instant>) -> bool {
    refusal.kind == RefusalKind::Busy
        && began.get_or_insert_with(Instant::now).elapsed() < BUSY_PATIENCE
}

fn apology(refusal: &Refusal) -> String {
    format!(
        "The execution server failed, and your program is not at fault. Try again, or tell your \
         teacher.\nThe reason: {}\n",
        refusal.message
    )
}

/// Why a program on a terminal was stopped.
fn last_line(ended: &Result<Outcome, Refusal>, exceeded: Option<Exceeded>) -> Option<String> {
    match (ended, exceeded) {
        (Err(refusal), _) => Some(apology(refusal).trim_end().replace('\n', "\r\n")),
        (_, Some(Exceeded::Time)) => Some("execution time limit reached.".into()),
        (_, Some(Exceeded::Memory { mib })) => Some(format!("out of memory ({mib}MiB)")),
        (Ok(Outcome { verdict: Verdict::Ok | Verdict::Exit, .. }), _) => None,
        (Ok(outcome), _) if outcome.signal.as_deref() == Some("SIGINT") => None,
        (Ok(outcome), _) => Some(outcome.message.clone()),
    }
}
