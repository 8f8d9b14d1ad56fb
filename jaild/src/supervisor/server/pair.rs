//! Pairs: two jobs that share one slot, each reading the other's output through a direct pipe.
//!
//! Apart, they could deadlock in the queue. Neither sees the other's end before it has been noted,
//! since init holds the pipe open until its jail goes, so "which ended first" has one answer.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::rc::Rc;

use jaild_protocol::{Refusal, RefusalCode};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::pipe::{PipeFlags, SpliceFlags, pipe_with, splice};
use tokio::io::Interest;
use tokio::sync::{mpsc, oneshot};

use super::clocks::PairTallies;
use super::ipc::STEP_TIMEOUT;
use super::jail::JobFds;
use super::queue::{Claim, Queue, Ticket};
use super::sys;
use jaild::common::error::{Context, Result as HostResult};

const STEP: &str = "join a pair";

/// Jobs that wait for their partners, by the caller's uid and the pair's name.
#[derive(Default)]
pub struct Pairs(RefCell<HashMap<(u32, String), First>>);

struct First {
    memory: u64,
    /// Dropped once the partner has come.
    _is_alone: oneshot::Sender<()>,
    admit: oneshot::Sender<Result<PairMember, Refusal>>,
}

/// One job's share of an admitted pair. Dropping it tells the other that this one is over.
pub struct PairMember {
    shared: Rc<Shared>,
    to_partner: mpsc::Sender<OwnedFd>,
    from_partner: mpsc::Receiver<OwnedFd>,
    /// The reading end of its own output, so that it never gets SIGPIPE, and the idle pipe's writing end.
    held: Option<(OwnedFd, OwnedFd)>,
    has_verdict: bool,
    /// What the pair's two clocks share. The run takes it.
    pub tallies: Option<PairTallies>,
}

pub struct Shared {
    _slot: Ticket,
    one_has_ended: Cell<bool>,
    one_is_lost: Cell<bool>,
}

fn partner_gone() -> Refusal {
    Refusal::new(
        RefusalCode::PartnerLost,
        "the other job of the pair was cancelled or refused, so neither ran: submit both again",
    )
}

impl Pairs {
    /// Waits for the partner, and then for the slot. The second to come queues for both.
    pub async fn admit(
        &self,
        name: &str,
        claim: Claim,
        queue: &Queue,
    ) -> Result<PairMember, Refusal> {
        let key = (claim.uid, name.to_owned());
        self.0.borrow_mut().retain(|_, first| !first.admit.is_closed());
        let first = self.0.borrow_mut().remove(&key);
        let Some((memory, mut admit)) = first.map(|first| (first.memory, first.admit)) else {
            return self.wait(key, claim.memory).await;
        };
        let queued = async {
            let mut ticket = queue.enter(Claim { memory: claim.memory + memory, ..claim })?;
            ticket.admitted().await.map(|()| ticket)
        };
        let members = tokio::select! {
            ticket = queued => ticket.map(PairMember::both),
            () = admit.closed() => return Err(partner_gone()),
        };
        let (own, other) = match members {
            Ok([own, other]) => (Ok(own), Ok(other)),
            Err(refusal) => (Err(refusal.clone()), Err(refusal)),
        };
        admit.send(other).map_err(|_| partner_gone()).and(own)
    }

    async fn wait(&self, key: (u32, String), memory: u64) -> Result<PairMember, Refusal> {
        let ((_is_alone, met), (admit, admitted)) = (oneshot::channel(), oneshot::channel());
        self.0.borrow_mut().insert(key, First { memory, _is_alone, admit });
        if tokio::time::timeout(STEP_TIMEOUT, met).await.is_err() {
            return Err(Refusal::new(
                RefusalCode::NoPartner,
                format!(
                    "no other job named this `pair` within {}s: submit both at once, on two connections",
                    STEP_TIMEOUT.as_secs()
                ),
            ));
        }
        admitted.await.map_err(|_| partner_gone())?
    }
}

impl PairMember {
    fn both(slot: Ticket) -> [Self; 2] {
        let shared = Rc::new(Shared {
            _slot: slot,
            one_has_ended: Cell::new(false),
            one_is_lost: Cell::new(false),
        });
        let ((to_one, one), (to_other, other)) = (mpsc::channel(1), mpsc::channel(1));
        let mut tallies = PairTallies::both().into_iter();
        [(to_other, one), (to_one, other)].map(|(to_partner, from_partner)| Self {
            shared: shared.clone(),
            to_partner,
            from_partner,
            held: None,
            has_verdict: false,
            tallies: tallies.next(),
        })
    }

    /// Gives the partner this job's output, and waits for the partner's, so both start together.
    /// The run gets an idle pipe to watch in its place.
    pub async fn join(&mut self, fds: &mut JobFds) -> Result<OwnedFd, Refusal> {
        let (idle, never_written) =
            pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).context(STEP)?;
        let idle = sys::watch(idle, Interest::READABLE).context(STEP)?;
        let output = std::mem::replace(&mut fds.stdout, idle).into_inner();
        ioctl_fionbio(&output, false).context(STEP)?;
        self.to_partner.try_send(output.try_clone().context(STEP)?).map_err(|_| partner_gone())?;
        self.held = Some((output, never_written));
        self.from_partner.recv().await.ok_or_else(partner_gone)
    }

    /// Once the partner is over, drops what this job still writes, so that it does not block.
    pub async fn drain_after_partner(&mut self, null: BorrowedFd<'_>) -> HostResult<Infallible> {
        self.from_partner.recv().await;
        let Some((output, _)) = &self.held else { return std::future::pending().await };
        let output =
            sys::watch(output.try_clone().context(STEP)?, Interest::READABLE).context(STEP)?;
        loop {
            let mut ready = output.readable().await.context(STEP)?;
            // The flag holds whatever the partner has done to the descriptor that it shared.
            match splice(&output, None, null, None, 1 << 20, SpliceFlags::NONBLOCK) {
                Err(Errno::AGAIN) => ready.clear_ready(),
                Ok(0) => return std::future::pending().await,
                other => drop(other.context("drop a job's output")?),
            }
            tokio::task::yield_now().await;
        }
    }

    /// Notes this job's end. Returns whether it is the first, and its hold on the slot.
    pub fn end(mut self) -> Result<(bool, Rc<Shared>), Refusal> {
        self.has_verdict = true;
        if self.shared.one_is_lost.get() {
            return Err(Refusal::new(
                RefusalCode::PartnerLost,
                "the other job of the pair was lost, so this one has no verdict: submit both again",
            ));
        }
        Ok((!self.shared.one_has_ended.replace(true), self.shared.clone()))
    }
}

impl Drop for PairMember {
    fn drop(&mut self) {
        self.shared.one_is_lost.set(!self.has_verdict);
    }
}
