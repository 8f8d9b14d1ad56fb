//! Several hosts, shown as one.

use jaild_protocol::{Latency, Status};

/// Sums the counts, and takes the worst host's times. Profiles and ceilings are the first host's.
pub fn add(mut all: Status, one: Status) -> Status {
    macro_rules! sum {
        ($part:ident: $($field:ident),*) => {
            $(all.$part.$field = all.$part.$field.saturating_add(one.$part.$field);)*
        };
    }
    sum!(load: slots, running, terminals, idle, queue, waiting, parked, warm, connections);
    sum!(load: memory, memory_reserved, spool, spool_used);
    sum!(host: cores);
    let (totals, own) = (&mut all.totals, one.totals);
    for (sums, counts) in
        [(&mut totals.verdicts, own.verdicts), (&mut totals.refusals, own.refusals)]
    {
        for (name, count) in counts {
            let sum = sums.entry(name).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    totals.uptime_ms = totals.uptime_ms.min(own.uptime_ms);
    totals.queue_ms = worse(totals.queue_ms, own.queue_ms);
    totals.wall_ms = worse(totals.wall_ms, own.wall_ms);
    all
}

fn worse(one: Latency, other: Latency) -> Latency {
    Latency {
        median: one.median.max(other.median),
        p99: one.p99.max(other.p99),
        max: one.max.max(other.max),
    }
}
