//! A `P` frame: one run of the native API, with live input and output.

use std::future::pending;
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join;
use jaild_protocol::client::{Cancel, Channel, Input, Sink, Window, cancelled};
use jaild_protocol::frame::{self, Frame};
use jaild_protocol::{CollectedFile, CollectedFolder, Outcome, Refusal};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::client::Client;
use super::frame_io::{CloseReason, Inbox, Outbox, PIECE, RequestError, fits, json_frame};
use crate::error::no_pipe;
use crate::native::Run;

const HEARTBEAT: Duration = Duration::from_secs(10);
/// What is kept of each of the compiler's streams where they don't fit in a frame. JSON may take
/// six bytes for one.
const MAX_COMPILER_TEXT: usize = 64 << 10;

/// Turns what the run sends back into frames again.
struct FrameSink(mpsc::Sender<Frame>);

/// Returns the `R` frame.
pub async fn run(
    mut run: Run,
    client: &Client,
    inbox: &mut Inbox,
    outbox: &Outbox,
) -> Result<Frame, RequestError> {
    let (stdin, input) = pipe::pipe().map_err(no_pipe)?;
    let input = input.into_blocking_fd().map_err(no_pipe)?;
    let (frames, mut produced) = mpsc::channel(1);
    let window = run.open_window(inbox.window_size)?;
    // Set once the run has its turn.
    let cancel = Arc::new(OnceLock::new());
    let published = cancel.clone();
    let work = client.gateway.daemon.work(&client.caller, None, move |work| {
        published.get_or_init(|| work.cancel.clone());
        let input = Some(Input::Stream(input.as_fd()));
        run.stream(work, input, &mut FrameSink(frames)).map(result_frame)
    });
    let forward_output = async {
        let waiting = || Some(Frame { kind: frame::WAITING, payload: Vec::new() });
        while let Some(frame) = timeout(HEARTBEAT, produced.recv()).await.unwrap_or(waiting()) {
            outbox.send(frame).await;
        }
    };
    tokio::select! {
        (result, ()) = join(work, forward_output) => Ok(result?),
        cancelled = forward_input(inbox, stdin, window, &cancel) => cancelled.map(result_frame),
    }
}

/// Passes on `I`, `T` and `K`. Returns a result only for a run that was cancelled before its turn.
async fn forward_input(
    inbox: &mut Inbox,
    stdin: pipe::Sender,
    window: Option<Window>,
    cancel: &OnceLock<Cancel>,
) -> Result<Outcome, RequestError> {
    let mut stdin = Some(stdin);
    while let Some(Frame { kind, payload }) = inbox.data().await? {
        match (kind, &mut stdin) {
            (frame::INPUT, None) => {}
            (frame::INPUT, Some(pipe)) => {
                // A write fails once the run is over.
                if payload.is_empty() || pipe.write_all(&payload).await.is_err() {
                    stdin = None;
                }
            }
            (frame::WINDOW_SIZE, _) => {
                if let Some((window, size)) = window.as_ref().zip(inbox.window_size) {
                    window.resize(size);
                }
            }
            (frame::CANCEL, _) => {
                let Some(cancel) = cancel.get() else { return Ok(cancelled()) };
                cancel.cancel();
                let Err(reason) = inbox.discard().await;
                return Err(reason.into());
            }
            _ => {
                let message = "a frame of kind 'F' is out of place: a P frame holds its own files";
                return Err(CloseReason::Refused(Refusal::request(message)).into());
            }
        }
    }
    pending().await
}

fn result_frame(mut outcome: Outcome) -> Frame {
    let whole = json_frame(frame::RESULT, &outcome);
    let Some(compile) = outcome.compile.as_mut().filter(|_| !fits(&whole)) else { return whole };
    for stream in [&mut compile.stdout, &mut compile.stderr] {
        let Some(text) = stream.text.as_mut().filter(|text| text.len() > MAX_COMPILER_TEXT) else {
            continue;
        };
        text.truncate((0..=MAX_COMPILER_TEXT).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0));
        stream.truncated = true;
    }
    json_frame(frame::RESULT, &outcome)
}

impl FrameSink {
    fn send(&self, frame: Frame) -> Result<(), Refusal> {
        self.0.blocking_send(frame).map_err(|_| Refusal::request("the client hung up"))
    }

    fn send_pieces(&self, kind: u8, bytes: &[u8]) -> Result<(), Refusal> {
        bytes.chunks(PIECE).try_for_each(|piece| self.send(Frame { kind, payload: piece.into() }))
    }
}

impl Sink for FrameSink {
    fn started(&mut self) -> Result<(), Refusal> {
        self.send(Frame { kind: frame::STARTED, payload: Vec::new() })
    }

    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        let kind = if channel == Channel::Stdout { frame::STDOUT } else { frame::STDERR };
        self.send_pieces(kind, bytes)
    }

    fn folder(&mut self, name: &str) -> Result<(), Refusal> {
        self.send(json_frame(frame::COLLECTED_FOLDER, &CollectedFolder { name: name.into() }))
    }

    fn begin_file(&mut self, file: &CollectedFile) -> Result<(), Refusal> {
        self.send(json_frame(frame::COLLECTED_FILE, file))
    }

    fn file_bytes(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.send_pieces(frame::FILE_BYTES, bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compilers_flood_is_cut_to_fit_a_frame() {
        let mut compile = Outcome::default();
        compile.stdout.text = Some("\u{1}".repeat(1 << 20));
        compile.stderr.text = Some("€".repeat(1 << 20));
        let mut outcome = Outcome::default();
        outcome.compile = Some(compile.into());
        let frame = result_frame(outcome);
        assert!(fits(&frame));
        let cut = serde_json::from_slice::<Outcome>(&frame.payload).unwrap().compile.unwrap();
        assert!(
            cut.stderr.truncated && cut.stderr.text.unwrap() == "€".repeat(MAX_COMPILER_TEXT / 3)
        );
    }
}
