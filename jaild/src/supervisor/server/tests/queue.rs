use std::pin::pin;
use std::task::{Context, Poll, Waker};

use jaild_protocol::RefusalKind;

use crate::server::queue::{Capacity, Claim, Queue, Seat, Ticket};
use crate::server::seats::Stage;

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

fn idle_terminal(queue: &Queue, limit: u64) -> (Seat, Ticket) {
    let mut ticket = queue.enter(Claim { has_terminal: true, ..claim(1, "", 0, limit) }).unwrap();
    assert!(is_admitted(&mut ticket));
    let seat = ticket.seat().unwrap();
    seat.idle(seat.idle_charge(1).unwrap());
    (seat, ticket)
}

#[test]
fn woken_terminals_leave_memory_to_the_queue_and_a_job_that_waits_for_them_is_passed() {
    let queue = queue(4, 10);
    let lab = [30; 3].map(|limit| idle_terminal(&queue, limit));
    lab.iter().for_each(|(seat, _)| seat.line_up(true));
    assert_eq!(queue.load().memory_reserved, 61);
    let mut large = queue.enter(claim(2, "", 0, 80)).unwrap();
    let mut small = queue.enter(claim(2, "", 0, 25)).unwrap();
    assert!(!is_admitted(&mut large) && is_admitted(&mut small));
    drop((small, lab));
    assert!(is_admitted(&mut large));
}

/// Seeded runs of jobs and terminals that come, go idle, wake and leave in any order.
#[test]
fn memory_is_never_overbooked_and_every_terminal_can_wake() {
    for mut seed in 0..200u64 {
        let mut below = |bound: u64| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) % bound
        };
        let queue = queue(2, 100);
        let (mut waiting, mut started) = (Vec::new(), Vec::<(Option<Seat>, Ticket)>::new());
        for _ in 0..200 {
            let chosen = below(started.len().max(1) as u64) as usize;
            match (below(5), started.get(chosen)) {
                (0, _) => {
                    let claim =
                        Claim { has_terminal: below(3) > 0, ..claim(1, "", 0, 1 + below(80)) };
                    waiting.extend(queue.enter(claim));
                }
                (1, Some(_)) => drop(started.remove(chosen)),
                (2 | 3, Some((Some(seat), _)))
                    if matches!(seat.stage(), Stage::First | Stage::OnTurn) =>
                {
                    seat.idle_charge(1 + below(40))
                        .into_iter()
                        .for_each(|charge| seat.idle(charge));
                }
                (4, Some((Some(seat), _))) if seat.stage() != Stage::First => {
                    seat.line_up(below(2) == 0)
                }
                _ => {}
            }
            for mut ticket in std::mem::take(&mut waiting) {
                let answer = pin!(ticket.admitted()).poll(&mut Context::from_waker(Waker::noop()));
                match answer {
                    Poll::Ready(Ok(())) => started.push((ticket.seat(), ticket)),
                    Poll::Ready(Err(refusal)) => assert_eq!(refusal.kind, RefusalKind::Busy),
                    Poll::Pending => waiting.push(ticket),
                }
            }
            let load = queue.load();
            assert!(load.memory_reserved <= load.memory, "{load:?}");
            let has_turn = |it: &&Seat| matches!(it.stage(), Stage::OnTurn);
            let woken = started.iter().flat_map(|it| &it.0).filter(has_turn).map(Seat::limit);
            assert!(woken.sum::<u64>() <= 75, "{load:?}");
            assert!(queue.check(&claim(2, "", 0, 25)).is_ok(), "{load:?}");
            let is_in_line = |seat: &Seat| matches!(seat.stage(), Stage::InLine(_));
            let has_work = load.waiting > 0 || started.iter().flat_map(|it| &it.0).any(is_in_line);
            assert!(!has_work || load.running > 0, "all wait for each other: {load:?}");
        }
        drop((waiting, started));
        assert_eq!(
            (queue.load().running, queue.load().idle, queue.load().memory_reserved),
            (0, 0, 0)
        );
    }
}
