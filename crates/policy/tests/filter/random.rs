//! The filter and the policy agree on seeded random arguments, and under seeded random rules.

use jaild_policy::{Call, Condition, Table};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use syscalls::Sysno;

use crate::whole_table::{assert_agrees, every_rule};
use crate::{Jail, call, every_jail};

fn draw<T: Strategy>(runner: &mut TestRunner, strategy: T) -> T::Value {
    strategy.new_tree(runner).unwrap().current()
}

/// Low halves are mostly `likely` values, alone or mixed, since chance alone would match no rule.
fn calls(syscall: Sysno, likely: Vec<u32>) -> impl Strategy<Value = Call> {
    let one = || select(likely.clone());
    let mixed = (one(), one()).prop_map(|(a, b)| a | b);
    let low = prop_oneof![6 => one(), 2 => mixed, 1 => any::<u32>()];
    let high = prop_oneof![Just(0), one(), any::<u32>()];
    let arg = (high, low).prop_map(|(high, low)| u64::from(high) << 32 | u64::from(low));
    vec(arg, 6).prop_map(move |args| call(syscall, &args))
}

#[test]
fn the_table_holds_for_random_arguments() {
    let (table, mut runner) = (Table::built_in().unwrap(), TestRunner::deterministic());
    for syscall in (0..1024).filter_map(Sysno::new) {
        let rules = every_rule(&table).filter(|rule| rule.syscall == syscall);
        let values = rules.flat_map(|rule| rule.alternatives.concat()).map(|condition| {
            let (Condition::MaskedEqual { value, .. } | Condition::NotEqual { value, .. }) =
                condition;
            value
        });
        let likely: Vec<_> = values.chain([0]).collect();
        let count = 2 + 20 * (likely.len() - 1);
        for call in draw(&mut runner, vec(calls(syscall, likely), count)) {
            every_jail().iter().for_each(|jail| assert_agrees(jail, &call));
        }
    }
}

/// Every form of test, on few enough arguments and bits that rules overlap.
fn tests() -> impl Strategy<Value = String> {
    (0..6, 0..6u8, 1..16u32, 0..16u32, 0..16u32).prop_map(|(form, arg, mask, a, b)| match form {
        0 => format!("arg{arg} == {a}"),
        1 => format!("arg{arg} != {a}"),
        2 => format!("arg{arg} in {a} {b}"),
        3 => format!("arg{arg} & {mask} == {}", a & mask),
        4 => format!("arg{arg} & {mask} in {} {}", a & mask, b & mask),
        _ => format!("arg{arg} & {} != 0", mask & !4 | 1),
    })
}

/// The longer of these filters need long jumps.
#[test]
fn random_rules_hold_for_random_arguments() {
    let mut runner = TestRunner::deterministic();
    let syscalls = [Sysno::ioctl, Sysno::mknodat, Sysno::kcmp, Sysno::mbind];
    for count in (1..400).step_by(13) {
        let rule = (select(syscalls.to_vec()), 0..16, vec(tests(), 1..4));
        // The first test keeps earlier rules from hiding all later ones.
        let rule = rule.prop_map(|(syscall, key, tests)| {
            format!("'{syscall} if arg1 & 15 == {key} and {}'", tests.join(" and "))
        });
        let rules = draw(&mut runner, vec(rule, count)).join(", ");
        let jail = Jail::of_profile(&format!("syscalls = [{rules}]"), &[]);
        for syscall in syscalls {
            for call in draw(&mut runner, vec(calls(syscall, (0..16).collect()), 300)) {
                assert_agrees(&jail, &call);
            }
        }
    }
}
