//! The supervisor's log: to the journal, with fields, where stderr leads there; else to stderr.
//!
//! It never blocks, since that would stop every job's clock. Lines wait in a bounded backlog while the
//! reader is stuck.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt::{self, Debug};
use std::io;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use jaild::common::log::{stderr_is_journal, try_write};
use jaild_protocol::text::printable;
use tokio::sync::Notify;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

const JOURNAL_SOCKET: &str = "/run/systemd/journal/socket";
/// Further lines are counted, and lost.
const MAX_BACKLOG: usize = 4096;
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

static HAS_BACKLOG: Notify = Notify::const_new();

thread_local! {
    static SINK: RefCell<Sink> = RefCell::default();
}

#[derive(Default)]
struct Sink {
    journal: Option<UnixDatagram>,
    backlog: VecDeque<Vec<u8>>,
    lost: u64,
}

/// Connects to the journal, so it must come before the supervisor is confined.
pub fn open() {
    let connect = || {
        let socket = UnixDatagram::unbound()?;
        socket.connect(JOURNAL_SOCKET).and_then(|()| socket.set_nonblocking(true)).map(|()| socket)
    };
    let builder = tracing_subscriber::fmt().with_max_level(Level::INFO).with_writer(|| Entries);
    match stderr_is_journal().then(connect) {
        Some(Ok(journal)) => {
            SINK.with_borrow_mut(|sink| sink.journal = Some(journal));
            builder.event_format(JournalFormat).init();
        }
        _ => builder.with_target(false).init(),
    }
}

/// Writes the backlog whenever the reader has room again.
pub async fn drain_backlog() {
    loop {
        HAS_BACKLOG.notified().await;
        while !SINK.with_borrow_mut(Sink::flush) {
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
        match SINK.with_borrow_mut(|sink| std::mem::take(&mut sink.lost)) {
            0 => {}
            lost => {
                tracing::warn!("{lost} lines of this log were lost, since its reader was stuck")
            }
        }
    }
}

impl Sink {
    /// Returns whether the backlog is empty.
    fn flush(&mut self) -> bool {
        while let Some(entry) = self.backlog.front_mut() {
            let sent = match &self.journal {
                Some(journal) => journal.send(entry),
                None => try_write(entry).map_err(Into::into),
            };
            match sent {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
                Ok(length) if length < entry.len() => drop(entry.drain(..length)),
                // A log that is closed or full has no use for a retry.
                _ => drop(self.backlog.pop_front()),
            }
        }
        true
    }
}

/// Each write is one whole entry.
struct Entries;

impl io::Write for Entries {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        SINK.with_borrow_mut(|sink| {
            match sink.backlog.len() {
                MAX_BACKLOG => sink.lost += 1,
                _ => sink.backlog.push_back(entry.to_vec()),
            }
            if !sink.flush() {
                HAS_BACKLOG.notify_one();
            }
        });
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The journal's native format. `tracing-journald` would block on its socket.
struct JournalFormat;

impl<S, N> FormatEvent<S, N> for JournalFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, _: &FmtContext<S, N>, mut out: Writer, event: &Event) -> fmt::Result {
        let priority = match *event.metadata().level() {
            Level::ERROR => 3,
            Level::WARN => 4,
            _ => 5,
        };
        let mut fields = Fields(Vec::new());
        event.record(&mut fields);
        write!(out, "PRIORITY={priority}\nSYSLOG_IDENTIFIER=jaild\n{}", fields.0.concat())
    }
}

struct Fields(Vec<String>);

impl Visit for Fields {
    /// A newline would start another field.
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push(format!("{}={}\n", field.name().to_uppercase(), printable(value)));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
