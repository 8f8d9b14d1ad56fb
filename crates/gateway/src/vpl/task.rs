//! The tasks that exist, and the tickets that lead to them.

use std::collections::HashMap;
use std::sync::Arc;

use hyper::upgrade::OnUpgrade;
use jaild_protocol::{Refusal, RefusalCode};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::phases::Report;
use super::saves::Saves;
use super::socket::Awaited;
use crate::access::Caller;
use crate::keys;
use crate::quota::{Quota, Reservation};

/// What a ticket allows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Admin,
    Monitor,
    Terminal,
}

/// Hashed, so that the time of a look-up tells nothing about a ticket.
type HashedTicket = (Role, [u8; 32]);

#[derive(Default)]
pub struct Tasks {
    by_ticket: Mutex<HashMap<HashedTicket, Arc<Task>>>,
    places: Quota,
}

pub struct Task {
    pub caller: Caller,
    pub is_interactive: bool,
    /// An evaluation's result, from its end until Moodle fetches it.
    pub report: Mutex<Option<Report>>,
    pub saves: Saves,
    /// Its share of `--body-memory`, for its files and then for its result.
    pub memory: Reservation,
    /// The sockets that have not been opened yet.
    sockets: Mutex<HashMap<Role, oneshot::Sender<OnUpgrade>>>,
    has_ended: watch::Sender<bool>,
}

impl Tasks {
    /// Counts one more task against the caller, until the result is dropped.
    pub fn reserve(&self, caller: &Caller, most: u64) -> Result<Reservation, Refusal> {
        let place = self.places.reservation(caller);
        place.resize_up_to(1, most).then_some(place).ok_or_else(|| {
            let message =
                format!("this key has its share of tasks, {most} at most: raise --max-sockets");
            Refusal::new(RefusalCode::QueueFull, message)
        })
    }

    pub fn count(&self) -> u64 {
        self.places.used()
    }

    /// A ticket for each role. `prefix` lets a balancer find this host.
    pub fn add(&self, task: &Arc<Task>, prefix: &str) -> Result<[String; 3], Refusal> {
        let ticket = || keys::random_hex().map(|secret| format!("{prefix}{secret}"));
        let tickets = [ticket()?, ticket()?, ticket()?];
        for (role, ticket) in [Role::Admin, Role::Monitor, Role::Terminal].into_iter().zip(&tickets)
        {
            self.by_ticket.lock().insert((role, keys::hash(ticket.as_bytes())), task.clone());
        }
        Ok(tickets)
    }

    pub fn find(&self, ticket: &str, role: Role) -> Option<Arc<Task>> {
        let task = self.by_ticket.lock().get(&(role, keys::hash(ticket.as_bytes()))).cloned();
        task.filter(|task| !*task.has_ended.borrow())
    }

    pub fn remove(&self, task: &Arc<Task>) {
        self.by_ticket.lock().retain(|_, known| !Arc::ptr_eq(known, task));
    }
}

impl Task {
    pub fn new(is_interactive: bool, memory: Reservation) -> Arc<Self> {
        let (report, saves, sockets, has_ended) = Default::default();
        let caller = memory.caller.clone();
        Arc::new(Self { caller, is_interactive, report, saves, memory, sockets, has_ended })
    }

    /// Lets the ticket for `role` open one socket.
    pub fn expect(&self, role: Role) -> Awaited {
        let (sender, awaited) = oneshot::channel();
        self.sockets.lock().insert(role, sender);
        awaited
    }

    /// False if the ticket is spent.
    pub fn connect(&self, role: Role, socket: OnUpgrade) -> bool {
        self.sockets.lock().remove(&role).is_some_and(|sender| sender.send(socket).is_ok())
    }

    /// Kills its job, and voids its tickets.
    pub fn end(&self) {
        self.has_ended.send_replace(true);
    }

    pub async fn ended(&self) {
        drop(self.has_ended.subscribe().wait_for(|&has_ended| has_ended).await);
    }
}
