//! The execute socket: a program on a terminal, in the student's browser.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join;
use futures_util::{FutureExt, SinkExt, StreamExt};
use jaild_protocol::client::{Channel, Input, Request, Sink};
use jaild_protocol::{Outcome, Refusal};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tungstenite::Message;

use super::monitor::{Announcer, News};
use super::plan;
use super::socket::Socket;
use super::spec::Settings;
use super::task::Task;
use super::text::Utf8Stream;
use crate::daemon::Work;
use crate::error::no_pipe;
use crate::fair_queue::Turn;
use crate::state::Gateway;

/// The gateway holds three of these for a browser that reads slowly.
const PIECE: usize = 16 << 10;
/// Proxies close a socket that is silent for long.
const PING_PERIOD: Duration = Duration::from_secs(20);

struct Screen<'a> {
    pieces: mpsc::Sender<Vec<u8>>,
    news: Announcer,
    turn: &'a Turn,
}

/// Runs the second phase. None if the browser hung up, which kills the program.
pub async fn run(
    gateway: &Gateway,
    task: &Arc<Task>,
    settings: &Settings,
    home: &Arc<[u8]>,
    socket: &mut Socket,
    news: &Announcer,
) -> Result<Option<Outcome>, Refusal> {
    let (mut keyboard, input) = pipe::pipe().map_err(no_pipe)?;
    let input = input.into_blocking_fd().map_err(no_pipe)?;
    let (pieces, mut printed) = mpsc::channel(1);
    let (own, settings, home, news) = (task.clone(), settings.clone(), home.clone(), news.clone());
    let program = gateway.daemon.work(&task.caller, None, move |work: &mut Work| {
        own.saves.during(|mut files, updates| {
            let size = files.specs().map(|file| file.size).sum::<u64>() + home.len() as u64;
            files.add_bytes(plan::ARCHIVE, home)?;
            let job = plan::execute(&settings, size, false, &work.info.status);
            let request =
                Request { files, input: Input::Stream(input.as_fd()), ..work.request(job) };
            work.connection.set_updates(Some(updates));
            let outcome =
                work.connection.run(&request, &mut Screen { pieces, news, turn: work.turn });
            work.connection.set_updates(None);
            outcome
        })
    });
    let (mut browser, mut keys) = socket.split();
    let showing = async {
        let mut text = Utf8Stream::default();
        loop {
            let message = match timeout(PING_PERIOD, printed.recv()).await {
                Ok(Some(piece)) => Message::text(text.push(&piece)),
                Ok(None) => break,
                Err(_) => Message::Ping(Default::default()),
            };
            if !(message.is_text() && message.is_empty()) {
                browser.send(message).await?;
            }
        }
        let rest = text.finish();
        if rest.is_empty() { Ok(()) } else { browser.send(Message::text(rest)).await }
    };
    let typing = async {
        while let Some(Ok(message)) = keys.next().await {
            match message {
                Message::Close(_) => break,
                // A write fails once the program has ended.
                Message::Text(_) | Message::Binary(_) => {
                    keyboard.write_all(&message.into_data()).await.unwrap_or_default();
                }
                _ => {}
            }
        }
    };
    tokio::select! {
        ended = try_join(program.map(Ok), showing) => ended.ok().map(|(outcome, ())| outcome).transpose(),
        () = typing => Ok(None),
    }
}

impl Sink for Screen<'_> {
    /// The program may now wait for its student for minutes. The daemon lends its slot to others
    /// meanwhile, so they must be let through to it.
    fn started(&mut self) -> Result<(), Refusal> {
        self.turn.end();
        self.news.send(News::State("running")).unwrap_or_default();
        Ok(())
    }

    fn output(&mut self, _: Channel, bytes: &[u8]) -> Result<(), Refusal> {
        let sent =
            bytes.chunks(PIECE).try_for_each(|piece| self.pieces.blocking_send(piece.into()));
        sent.map_err(|_| Refusal::request("the browser hung up"))
    }
}
