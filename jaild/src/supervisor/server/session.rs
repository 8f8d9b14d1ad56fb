//! One connection: its requests, one after another.

use std::rc::Rc;

use jaild_protocol::frame::{self, Frame};
use jaild_protocol::{Refusal, RefusalCode, RefusalKind, Verdict};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use tokio::time::{Instant, timeout_at};

use super::caller_socket::CallerSocket;
use super::client::{Abort, Client};
use super::client_io::unexpected;
use super::daemon::Daemon;
use super::job::Session;
use crate::settings::SPARE_CONNECTIONS;

/// At the limit of connections, a caller with fewer than this many still gets one of the spares.
const FEW_CONNECTIONS: usize = 2;

pub async fn serve(daemon: Rc<Daemon>, socket: CallerSocket) {
    // rustix's call can't hold the pid 0, which a caller outside the daemon's container has.
    let caller = getsockopt(&socket, PeerCredentials).map_err(Into::into);
    let (uid, client) = match caller.and_then(|caller| Ok((caller.uid(), Client::new(socket)?))) {
        Ok(accepted) => accepted,
        Err::<_, std::io::Error>(error) => {
            return tracing::warn!("could not take a connection: {error}");
        }
    };
    let mut session =
        Session { loaded: daemon.loaded(), daemon: &daemon, client, uid, unanswered: None };
    let limit = session.loaded.settings.connections;
    let total: usize = daemon.connections.borrow().values().sum();
    let own = daemon.connections.borrow().get(&uid).copied().unwrap_or(0);
    if total >= limit && (own >= FEW_CONNECTIONS.min(limit) || total >= limit + SPARE_CONNECTIONS) {
        let refusal = Refusal::new(
            RefusalCode::TooManyConnections,
            format!(
                "the daemon has its limit of {limit} connections: try again shortly, or close some"
            ),
        );
        return session.hang_up_with(&refusal);
    }
    *daemon.connections.borrow_mut().entry(uid).or_default() += 1;
    if let Err(Abort::Protocol(refusal)) = session.serve_requests().await {
        session.hang_up_with(&refusal);
    }
    let mut connections = daemon.connections.borrow_mut();
    *connections.entry(uid).or_default() -= 1;
    connections.retain(|_, count| *count > 0);
}

impl Session<'_> {
    /// A client that is not reading misses the reason; it gets no more of the daemon's time.
    fn hang_up_with(&mut self, refusal: &Refusal) {
        self.note_refusal(refusal);
        if self
            .client
            .send_json(frame::REFUSAL, refusal)
            .and_then(|()| self.client.flush_now())
            .is_err()
        {
            tracing::debug!(caller_uid = self.uid, "the client had gone");
        }
    }

    async fn serve_requests(&mut self) -> Result<(), Abort> {
        // The files of a job that was refused or cancelled may still be arriving.
        let mut may_get_files = false;
        while let Some(frame) = self.next_request(may_get_files).await? {
            self.loaded = self.daemon.loaded();
            self.client.restart_pace();
            self.client.has_updated = false;
            if frame.kind == frame::QUERY {
                let mut status = self.daemon.status().await;
                status.boundary = self.loaded.settings.boundary(Some(self.uid));
                self.client.send_json(frame::QUERY, &status)?;
            } else {
                may_get_files = match self.job(frame.payload).await {
                    Ok(verdict) => verdict == Verdict::Cancelled,
                    Err(Abort::Refused(refusal)) => {
                        self.note_refusal(&refusal);
                        let _held = self.daemon.spool.charge(self.uid, self.client.unsent() as u64);
                        self.flush_until(Client::has_room).await?;
                        self.client.send_json(frame::REFUSAL, &refusal)?;
                        true
                    }
                    Err(abort) => return Err(abort),
                };
            }
            let _held = self.daemon.spool.charge(self.uid, self.client.unsent() as u64);
            self.flush_until(|client| client.unsent() == 0).await?;
            self.unanswered = None;
        }
        Ok(())
    }

    /// None where the client has no more to ask.
    async fn next_request(&mut self, may_get_files: bool) -> Result<Option<Frame>, Abort> {
        let deadline = Instant::now() + self.loaded.settings.idle_timeout;
        while !self.client.has_ended() {
            match timeout_at(deadline, self.client.step(true)).await.map_err(|_| Abort::Gone)?? {
                Some(frame) => match frame.kind {
                    frame::JOB | frame::QUERY => return Ok(Some(frame)),
                    frame::INPUT | frame::CANCEL => {}
                    // It was meant for a job that has ended.
                    frame::UPDATE => {}
                    frame::FILE_BYTES if self.client.has_updated => {}
                    frame::FILE_BYTES if may_get_files || frame.payload.is_empty() => {}
                    _ => return Err(unexpected(&frame, "start with a J frame, or ask with Q")),
                },
                None => continue,
            }
            if Instant::now() > deadline {
                return Err(Abort::Gone);
            }
        }
        Ok(None)
    }

    fn note_refusal(&self, refusal: &Refusal) {
        // Clients that wait out a drain ask again and again.
        if refusal.code == RefusalCode::Restarting {
            return;
        }
        self.daemon.stats.borrow_mut().count_refusal(refusal);
        // Other refusals quote the request, which stays out of the log.
        match refusal.kind {
            RefusalKind::Host => {
                tracing::error!(caller_uid = self.uid, "job failed on the host: {refusal}")
            }
            kind => tracing::info!(caller_uid = self.uid, ?kind, "job refused"),
        }
    }
}
