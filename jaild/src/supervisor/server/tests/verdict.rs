use std::time::Duration;

use jaild_protocol::explain::Activity;
use jaild_protocol::{Denial, Limits, OutputPolicy, RefusalCode, RefusalKind, Verdict};

use crate::server::clocks::Clock;
use crate::server::denials::Refused;
use crate::server::verdict::{Observed, Stop, judge};
use jaild::unprivileged::cgroup::{LimitOwner, Usage};
use jaild::unprivileged::message::{ExitStatus, JobEnd};

const OVER: Duration = Duration::from_millis(1001);

fn failed_by_itself() -> Observed {
    let status = ExitStatus::Code(1);
    Observed {
        ending: JobEnd {
            status,
            demand: Default::default(),
            died_before_exec: false,
            disk_full: false,
            disk_written: 0,
            workspace_overflow: None,
            network_attempts: 0,
            is_out_of_guest_pids: false,
            stack_reach: 0,
        },
        wall: Duration::ZERO,
        starved: Duration::ZERO,
        is_past_wall: false,
        usage: Usage::default(),
        limits: Limits { wall_ms: 1000, cpu_ms: 1000, stack: 1 << 20, ..Limits::default() },
        stop: None,
        is_cancelled: false,
        activity: Activity::Busy,
        input_lines: 0,
        on_output_limit: OutputPolicy::Kill,
        streams: Default::default(),
        refused: Vec::new(),
        exec_failure: None,
    }
}

#[test]
fn each_verdict_wins_over_all_below_it() {
    type Cause = fn(&mut Observed);
    let lowest_first: [(Verdict, Cause); 12] = [
        (Verdict::Exit, |_| {}),
        (Verdict::Signal, |seen| seen.ending.status = ExitStatus::Signal(11)),
        (Verdict::Disk, |seen| seen.ending.disk_full = true),
        (Verdict::Pids, |seen| seen.usage.out_of_pids = Some(LimitOwner::Job)),
        (Verdict::Ok, |seen| seen.ending.status = ExitStatus::Code(0)),
        (Verdict::WallTime, |seen| seen.is_past_wall = true),
        (Verdict::CpuTime, |seen| seen.usage.cpu = OVER),
        (Verdict::Input, |seen| {
            (seen.stop, seen.ending.status) = (Some(Stop::Input), ExitStatus::Signal(9))
        }),
        (Verdict::Output, |seen| seen.streams[1].truncated = true),
        (Verdict::Memory, |seen| seen.usage.out_of_memory = Some(LimitOwner::Job)),
        (Verdict::Denied, |seen| {
            let denial = Denial { syscall: "bpf".into(), capability: None, count: 1 };
            seen.refused.push(Refused { denial, is_fatal: true, turned_off: None });
        }),
        (Verdict::Cancelled, |seen| seen.is_cancelled = true),
    ];
    for (rank, (verdict, _)) in lowest_first.iter().enumerate() {
        let mut seen = failed_by_itself();
        lowest_first[..=rank].iter().for_each(|(_, cause)| cause(&mut seen));
        assert_eq!(judge(seen).unwrap().verdict, *verdict);
    }
}

#[test]
fn a_shortage_of_the_host_is_no_verdict() {
    let mut seen = failed_by_itself();
    (seen.usage.out_of_memory, seen.is_cancelled) = (Some(LimitOwner::Host), true);
    assert_eq!(judge(seen).unwrap_err().kind, RefusalKind::Host);
    let mut seen = failed_by_itself();
    seen.usage.out_of_pids = Some(LimitOwner::Host);
    assert_eq!(judge(seen).unwrap_err().kind, RefusalKind::Host);
}

#[test]
fn a_job_that_ended_in_time_is_not_blamed_for_a_late_kill() {
    let mut seen = failed_by_itself();
    (seen.stop, seen.ending.status) = (Some(Stop::Clock(Clock::Wall)), ExitStatus::Code(0));
    assert_eq!(judge(seen).unwrap().verdict, Verdict::Ok);
}

#[test]
fn a_starved_job_is_refused_unless_it_ended_by_itself() {
    let starved = || Observed { stop: Some(Stop::Clock(Clock::Starvation)), ..failed_by_itself() };
    assert_eq!(judge(starved()).unwrap().verdict, Verdict::Exit);
    let mut seen = starved();
    seen.ending.status = ExitStatus::Signal(9);
    assert_eq!(judge(seen).unwrap_err().code, RefusalCode::Starved);
}
