use std::pin::pin;
use std::task::{Context, Poll, Waker};

use jaild_protocol::RefusalKind;

use crate::server::queue::{Capacity, Claim, Queue, Ticket};

fn queue(slots: usize, waiting: usize) -> Queue {
    Queue::new(Capacity { slots, waiting, memory: 100, terminals: 4, idle_memory: 50 })
}

fn claim(uid: u32, key: &str, priority: i32, memory: u64) -> Claim {
    Claim { uid, key: key.into(), priority, memory, has_terminal: false }
}

fn is_admitted(ticket: &mut Ticket) -> bool {
    matches!(
        pin!(ticket.admitted()).poll(&mut Context::from_waker(Waker::noop())),
        Poll::Ready(Ok(()))
    )
}

/// The order in which one slot serves jobs that all arrive while the first runs.
fn order(jobs: &[(u32, &str, i32)]) -> Vec<usize> {
    let queue = queue(1, 100);
    let enter = |&(uid, key, priority)| queue.enter(claim(uid, key, priority, 1)).unwrap();
    let mut tickets: Vec<_> = jobs.iter().map(enter).enumerate().collect();
    let mut served = Vec::new();
    while let Some(next) = tickets.iter_mut().position(|(_, ticket)| is_admitted(ticket)) {
        served.push(tickets.remove(next).0);
    }
    assert_eq!(
        (queue.load().running, queue.load().waiting, queue.load().memory_reserved),
        (0, 0, 0)
    );
    served
}

#[test]
fn a_newcomer_waits_only_for_the_running_job() {
    assert_eq!(order(&[(1, "", 0), (1, "", 0), (1, "", 0), (2, "", 0)]), [0, 3, 1, 2]);
    assert_eq!(order(&[(1, "a", 0), (1, "a", 0), (1, "a", 0), (1, "b", 0)]), [0, 3, 1, 2]);
}

#[test]
fn many_keys_win_a_caller_no_more_turns() {
    let jobs = [(1, "a", 0), (1, "b", 0), (1, "c", 0), (2, "", 0), (2, "", 0)];
    assert_eq!(order(&jobs), [0, 3, 1, 4, 2]);
}

#[test]
fn priority_overtakes_only_its_own_key() {
    let jobs = [(1, "a", 0), (2, "", 0), (1, "a", 0), (1, "a", 9), (1, "b", -9)];
    assert_eq!(order(&jobs), [0, 1, 4, 3, 2]);
}

#[test]
fn a_full_queue_still_takes_one_job_of_another_caller() {
    let queue = queue(1, 2);
    let _full: Vec<_> = (0..3).map(|_| queue.enter(claim(1, "", 0, 1)).unwrap()).collect();
    let refusal = |uid| queue.check(&claim(uid, "", 0, 1)).unwrap_err().kind;
    assert_eq!(refusal(1), RefusalKind::Busy);
    let _other = queue.enter(claim(2, "", 0, 1)).unwrap();
    assert_eq!(refusal(2), RefusalKind::Busy);
}

#[test]
fn small_jobs_do_not_starve_a_large_one() {
    let queue = queue(4, 10);
    let running = queue.enter(claim(1, "", 0, 60)).unwrap();
    let mut large = queue.enter(claim(2, "", 0, 95)).unwrap();
    let mut small = queue.enter(claim(1, "", 0, 10)).unwrap();
    assert!(!is_admitted(&mut large) && !is_admitted(&mut small));
    drop(running);
    assert!(is_admitted(&mut large) && !is_admitted(&mut small));
    drop(large);
    assert!(is_admitted(&mut small));
    assert!(queue.check(&claim(1, "", 0, 101)).unwrap_err().message.contains("never fit"));
}
