//! A `P` frame: one run of the native API, with live input and output.

use std::fs::File;
use std::future::pending;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join;
use jaild_protocol::client::{Channel, Input, Sink};
use jaild_protocol::frame::{self, Frame};
use jaild_protocol::{CollectedFile, CollectedFolder, Outcome, Refusal, Verdict};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::client::Client;
use super::frame_io::{End, Failure, Inbox, Outbox, fits, json_frame};
use crate::native::Run;

const HEARTBEAT: Duration = Duration::from_secs(10);
/// What is kept of each of the compiler's streams where they don't fit in a frame. JSON may take
/// six bytes for one.
const SHORTENED: usize = 64 << 10;

/// Turns what the run sends back into frames again.
struct Frames(mpsc::Sender<Frame>);

/// Returns the `R` frame.
pub async fn run(
    run: Run,
    client: &Client,
    inbox: &mut Inbox,
    outbox: &Outbox,
) -> Result<Frame, Failure> {
    let (keyboard, input) = pipe::pipe().map_err(no_pipe)?;
    let input = input.into_blocking_fd().map_err(no_pipe)?;
    let (frames, mut produced) = mpsc::channel(1);
    let trigger = Arc::new(OnceLock::new());
    let armed = trigger.clone();
    let work = client.gateway.daemon.work(&client.caller, None, move |work| {
        let trigger = File::from(work.cancel.trigger().map_err(no_pipe)?);
        armed.get_or_init(|| trigger);
        let input = Some(Input::Stream(input.as_fd()));
        run.stream(work, input, &mut Frames(frames)).map(result_frame)
    });
    let down = async {
        let waiting = || Some(Frame { kind: frame::WAITING, payload: Vec::new() });
        while let Some(frame) = timeout(HEARTBEAT, produced.recv()).await.unwrap_or(waiting()) {
            outbox.send(frame).await;
        }
    };
    tokio::select! {
        (result, ()) = join(work, down) => Ok(result?),
        cancelled = listen(inbox, keyboard, &trigger) => cancelled.map(result_frame),
    }
}

/// Passes on `I` and `K`. Returns a result only for a run that was cancelled before its turn.
async fn listen(
    inbox: &mut Inbox,
    keyboard: pipe::Sender,
    trigger: &OnceLock<File>,
) -> Result<Outcome, Failure> {
    let mut keyboard = Some(keyboard);
    while let Some(Frame { kind, payload }) = inbox.data().await? {
        match (kind, &mut keyboard) {
            (frame::INPUT, None) => {}
            (frame::INPUT, Some(pipe)) => {
                // A write fails once the run is over.
                if payload.is_empty() || pipe.write_all(&payload).await.is_err() {
                    keyboard = None;
                }
            }
            (frame::CANCEL, _) => {
                let Some(mut trigger) = trigger.get() else { return Ok(cancelled()) };
                trigger.write_all(&[0]).map_err(no_pipe)?;
                let Err(end) = inbox.discard().await;
                return Err(end.into());
            }
            _ => {
                let message = "a frame of kind 'F' is out of place: a P frame holds its own files";
                return Err(End::Expelled(Refusal::request(message)).into());
            }
        }
    }
    pending().await
}

fn cancelled() -> Outcome {
    let mut outcome = Outcome::default();
    (outcome.verdict, outcome.message) = (Verdict::Cancelled, "The job was cancelled.".into());
    outcome
}

fn result_frame(mut outcome: Outcome) -> Frame {
    let whole = json_frame(frame::RESULT, &outcome);
    let Some(compile) = outcome.compile.as_mut().filter(|_| !fits(&whole)) else { return whole };
    for stream in [&mut compile.stdout, &mut compile.stderr] {
        let Some(text) = stream.text.as_mut().filter(|text| text.len() > SHORTENED) else {
            continue;
        };
        text.truncate((0..=SHORTENED).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0));
        stream.truncated = true;
    }
    json_frame(frame::RESULT, &outcome)
}

fn no_pipe(error: io::Error) -> Refusal {
    Refusal::host(format!("the gateway can't use a pipe: {error}: check its limit on open files"))
}

impl Frames {
    fn send(&self, frame: Frame) -> Result<(), Refusal> {
        self.0.blocking_send(frame).map_err(|_| Refusal::request("the client hung up"))
    }
}

impl Sink for Frames {
    fn started(&mut self) -> Result<(), Refusal> {
        self.send(Frame { kind: frame::STARTED, payload: Vec::new() })
    }

    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        let kind = if channel == Channel::Stdout { frame::STDOUT } else { frame::STDERR };
        self.send(Frame { kind, payload: bytes.into() })
    }

    fn folder(&mut self, name: &str) -> Result<(), Refusal> {
        self.send(json_frame(frame::COLLECTED_FOLDER, &CollectedFolder { name: name.into() }))
    }

    fn begin_file(&mut self, file: &CollectedFile) -> Result<(), Refusal> {
        self.send(json_frame(frame::COLLECTED_FILE, file))
    }

    fn file_bytes(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        self.send(Frame { kind: frame::FILE_BYTES, payload: bytes.into() })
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
        assert!(cut.stderr.truncated && cut.stderr.text.unwrap() == "€".repeat(SHORTENED / 3));
    }
}
