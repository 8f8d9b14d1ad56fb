//! The monitor socket, which tells the browser how a task is doing.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tungstenite::Message;

use super::socket::{self, Awaited, Socket};
use super::task::Task;

const TICK: Duration = Duration::from_secs(1);

pub enum News {
    /// A word that Moodle translates. It is repeated each second, with its age.
    State(&'static str),
    /// A whole message.
    Text(String),
    /// An evaluation has its result, which a hang-up no longer drops.
    Retrieve,
}

/// A task has only a few of them.
pub type Announcer = mpsc::UnboundedSender<News>;

/// Passes the news on until the task ends. A task that nobody watches is ended.
pub async fn serve(task: &Task, awaited: Awaited, mut news: mpsc::UnboundedReceiver<News>) {
    let socket = tokio::select! {
        biased;
        socket = socket::opened(awaited) => socket,
        () = task.ended() => None,
    };
    let Some(mut socket) = socket else { return task.end() };
    if relay(&mut socket, &mut news).await {
        task.end();
        socket.send(Message::text("close:")).await.unwrap_or_default();
    }
    socket::close(socket).await;
}

/// False if the browser left while the result waits for Moodle.
async fn relay(socket: &mut Socket, news: &mut mpsc::UnboundedReceiver<News>) -> bool {
    let (mut state, mut has_result) = (None::<(&str, Instant)>, false);
    loop {
        let text = tokio::select! {
            biased;
            news = news.recv() => match (news, state.take()) {
                (None, _) => return true,
                (Some(News::State(word)), _) => {
                    state = Some((word, Instant::now()));
                    format!("message:{word}")
                }
                (Some(News::Text(text)), _) => text,
                (Some(News::Retrieve), _) => {
                    has_result = true;
                    "retrieve:".into()
                }
            },
            message = socket.next() => match message {
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                Some(Ok(Message::Text(_) | Message::Binary(_))) => return true,
                _ => return !has_result,
            },
            () = sleep(TICK) => match state {
                Some((word, since)) => format!("message:{word}: {} sec", since.elapsed().as_secs()),
                None => continue,
            },
        };
        if socket.send(Message::text(text)).await.is_err() {
            return !has_result;
        }
    }
}
