//! The log: to the journal, with fields, where systemd has connected stderr to it; else to stderr.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tracing::Dispatch;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::fmt::writer::MakeWriterExt;
use tracing_subscriber::layer::SubscriberExt;

/// Where the journal's socket is. The supervisor may reach that, and no other.
pub const JOURNAL_FOLDER: &str = "/run/systemd/journal";

pub fn goes_to_journal() -> bool {
    let stderr = rustix::fs::fstat(rustix::stdio::stderr())
        .map(|stream| format!("{}:{}", stream.st_dev, stream.st_ino));
    stderr.is_ok_and(|stderr| std::env::var("JOURNAL_STREAM") == Ok(stderr))
}

/// A reader that has stalled loses lines. Waiting for it would stop every job's clock.
fn stderr_has_room() -> bool {
    poll(
        &mut [PollFd::from_borrowed_fd(rustix::stdio::stderr(), PollFlags::OUT)],
        Some(&Timespec::default()),
    ) == Ok(1)
}

/// Each process opens its own, since a child keeps none of its parent's descriptors.
/// A private engine's stderr is for its one error message, so it logs nothing.
pub fn open(is_private: bool) -> Dispatch {
    if is_private {
        return Dispatch::none();
    }
    let base = tracing_subscriber::registry().with(LevelFilter::INFO);
    match goes_to_journal().then(tracing_journald::layer) {
        Some(Ok(journal)) => {
            base.with(journal.with_field_prefix(None).with_syslog_identifier("jaild".into())).into()
        }
        _ => base
            .with(
                tracing_subscriber::fmt::layer()
                    .with_writer(std::io::stderr.with_filter(|_| stderr_has_room()))
                    .with_target(false)
                    .log_internal_errors(false),
            )
            .into(),
    }
}
