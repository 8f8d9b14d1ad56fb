use jaild_protocol::units::{GIB, MIB};
use jaild_protocol::{Limit, LimitSet, Limits, WrittenLimits};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::assert_says;

fn resolve(asked: &[(Limit, u64)]) -> Result<Limits, String> {
    let asked = asked.iter().copied().collect();
    Limits::resolve(&asked, &LimitSet::default(), &LimitSet::built_in_ceilings())
}

fn limit_sets() -> impl Strategy<Value = LimitSet> {
    let one = (select(Limit::ALL.to_vec()), 0..1u64 << 34, 0..34);
    let one = one.prop_map(|(limit, amount, drop)| (limit, limit.minimum() + (amount >> drop)));
    vec(one, 0..6).prop_map(LimitSet::from_iter)
}

#[test]
fn zero_and_negative_are_refused_for_every_limit() {
    for limit in Limit::ALL {
        assert_says(limit.parse("0").unwrap_err(), "never means unlimited");
        assert_says(limit.parse("-1").unwrap_err(), "negative");
        for (amount, reason) in [("0", "too small"), ("-1", "negative"), ("\"1\"", "is not")] {
            let json = format!("{{\"{}\": {amount}}}", limit.wire_name());
            assert_says(serde_json::from_str::<LimitSet>(&json).unwrap_err(), reason);
        }
    }
}

#[test]
fn cpu_time_follows_the_wall_clock_and_the_cores() {
    let cpu_ms = |cpus| resolve(&[(Limit::Wall, 2000), (Limit::Cpus, cpus)]).unwrap().cpu_ms;
    assert_eq!([500, 1000, 2500].map(cpu_ms), [2000, 2000, 5000]);
}

#[test]
fn the_ceiling_itself_is_allowed_and_one_more_is_not() {
    assert_eq!(resolve(&[(Limit::Memory, 8 * GIB)]).unwrap().memory, 8 * GIB);
    assert_says(resolve(&[(Limit::Memory, 8 * GIB + 1)]).unwrap_err(), "ceiling of 8G");
}

#[test]
fn a_table_is_spelt_as_on_the_command_line() {
    let read = |text| toml::from_str::<WrittenLimits>(text).map(|written| written.0);
    let expected = LimitSet::from_iter([(Limit::Wall, 2000), (Limit::AddressSpace, 64 * MIB)]);
    assert_eq!(read("Timeout = 2\naddress_space = '64m'").unwrap(), expected);
    assert_says(read("memroy = '1G'").unwrap_err(), "unknown limit 'memroy'");
    assert_says(read("wall = 1\ntimeout = 2").unwrap_err(), "given twice");
}

proptest! {
    #[test]
    fn limits_survive_json_and_spelling(limits in limit_sets()) {
        let json = serde_json::to_string(&limits).unwrap();
        prop_assert_eq!(&serde_json::from_str::<LimitSet>(&json).unwrap(), &limits);
        for (limit, amount) in limits.iter() {
            prop_assert_eq!(limit.parse(&limit.spell(amount)), Ok(amount));
        }
    }

    #[test]
    fn what_is_asked_for_is_given_exactly_or_refused(
        asked in limit_sets(),
        defaults in limit_sets(),
        ceilings in limit_sets(),
    ) {
        let fits = |(limit, amount)| ceilings.get(limit).is_none_or(|most| amount <= most);
        let resolved = Limits::resolve(&asked, &defaults, &ceilings);
        prop_assert_eq!(resolved.is_ok(), asked.iter().all(fits));
        if let Ok(limits) = resolved {
            let given: LimitSet =
                serde_json::from_value(serde_json::to_value(limits).unwrap()).unwrap();
            prop_assert!(given.iter().all(fits));
            prop_assert!(asked.iter().all(|(limit, amount)| given.get(limit) == Some(amount)));
        }
    }
}
