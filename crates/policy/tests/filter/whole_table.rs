//! The filter and the table agree on every call, under many sets of capabilities.

use std::collections::{BTreeMap, BTreeSet};

use jaild_policy::{Call, Condition, Rule, Table, filter};
use syscalls::Sysno;

use crate::{Jail, bpf, call, every_jail, with_junk};

pub fn every_rule(table: &Table) -> impl Iterator<Item = &Rule> {
    let capabilities = [&table.base].into_iter().chain(&table.capabilities);
    (capabilities.flat_map(|it| it.syscalls.iter().chain(&it.unrecorded).chain(&it.brokered)))
        .chain(&table.privileged)
        .chain(table.quiet.iter().flat_map(|quiet| &quiet.syscalls))
        .chain(&table.fatal)
}

#[track_caller]
pub fn assert_agrees(jail: &Jail, call: &Call) {
    let action = jail.syscalls.action(call);
    assert_eq!(
        jail.answer(call),
        filter::return_value(action),
        "{call:x?} under {:?}",
        jail.granted
    );
}

#[test]
fn every_number_of_every_abi_meets_its_fate() {
    let edges = [0x3fff_ffff, 0x7fff_ffff, 0x8000_0000, 0xc000_0000, u32::MAX - 1, u32::MAX];
    let native = (0..1024).chain(0x4000_0000..0x4000_0230).chain(edges);
    let native = native.map(|number| (Call::NATIVE_ARCH, number));
    let foreign = (0..512).chain(edges).map(|number| (0x4000_0003, number));
    let numbers: Vec<_> = native.chain(foreign).collect();
    for jail in every_jail() {
        for &(arch, number) in &numbers {
            assert_agrees(jail, &Call { arch, number, args: [0; 6] });
        }
    }
}

/// For each case of each rule, arguments that satisfy it, and those with each bit flipped.
fn calls_around_the_rules(table: &Table) -> Vec<Call> {
    let mut calls = BTreeSet::new();
    for rule in every_rule(table) {
        for conditions in &rule.alternatives {
            let (mut args, mut tested) = ([0; 6], Vec::new());
            for condition in conditions {
                let (Condition::MaskedEqual { arg, value, .. }
                | Condition::NotEqual { arg, value }) = *condition;
                args[usize::from(arg)] |= u64::from(value);
                tested.push(usize::from(arg));
            }
            for (index, bit) in
                tested.iter().flat_map(|&index| (0..32).map(move |bit| (index, bit)))
            {
                let mut flipped = args;
                flipped[index] ^= 1 << bit;
                calls.extend([(rule.syscall, args), (rule.syscall, flipped)]);
            }
        }
    }
    calls.into_iter().map(|(syscall, args)| call(syscall, &args)).collect()
}

#[test]
fn argument_rules_hold_for_right_and_wrong_arguments_whatever_their_high_halves() {
    let table = Table::built_in().unwrap();
    let calls = calls_around_the_rules(&table);
    for rule in every_rule(&table).filter(|rule| !rule.is_unconditional()) {
        let outcomes: BTreeSet<bool> = (calls.iter())
            .filter(|call| call.syscall() == Some(rule.syscall))
            .map(|call| call.matches(rule))
            .collect();
        assert_eq!(outcomes.len(), 2, "`{}` is not tried both ways", rule.text);
    }
    for jail in every_jail() {
        for &call in &calls {
            assert_agrees(jail, &call);
            assert_eq!(jail.answer(&with_junk(call)), jail.answer(&call), "{call:x?}");
        }
    }
}

#[test]
fn every_known_syscall_has_a_stated_fate_for_any_arguments() {
    let table = Table::built_in().unwrap();
    let whole = every_rule(&table).filter(|rule| rule.is_unconditional());
    // The rules of `threads` and `spawn` share all of clone between them.
    let stated: BTreeSet<_> = whole.map(|rule| rule.syscall).chain([Sysno::clone]).collect();
    let known = (0..1024)
        .filter_map(|number| Call { arch: Call::NATIVE_ARCH, number, args: [0; 6] }.syscall());
    assert_eq!(known.filter(|syscall| !stated.contains(syscall)).collect::<Vec<_>>(), []);
}

/// [`every_jail`] relies on this.
#[test]
fn no_more_than_three_capabilities_share_a_syscall() {
    let mut owners = BTreeMap::new();
    for it in &Table::built_in().unwrap().capabilities {
        let rules = it.syscalls.iter().chain(&it.unrecorded).chain(&it.brokered);
        for syscall in rules.map(|rule| rule.syscall).collect::<BTreeSet<_>>() {
            *owners.entry(syscall).or_insert(0) += 1;
        }
    }
    assert_eq!(owners.into_values().max(), Some(3));
}

#[test]
fn no_rule_is_overruled_by_another_list() {
    let table = Table::built_in().unwrap();
    let whole = |rules: &'_ [Rule]| -> BTreeSet<Sysno> {
        rules.iter().filter(|rule| rule.is_unconditional()).map(|rule| rule.syscall).collect()
    };
    let offered = table.capabilities.iter().flat_map(|capability| whole(&capability.syscalls));
    let lists = [
        whole(&table.fatal),
        whole(&table.privileged),
        whole(&table.base.syscalls),
        offered.collect(),
    ];
    let mut times_listed = BTreeMap::new();
    for list in lists.into_iter().chain(table.quiet.iter().map(|quiet| whole(&quiet.syscalls))) {
        list.into_iter().for_each(|syscall| *times_listed.entry(syscall).or_insert(0) += 1);
    }
    times_listed.retain(|_, times| *times > 1);
    assert_eq!(times_listed, BTreeMap::new());
}

/// The kernel skips the filter for a call that is allowed on its number alone.
#[test]
fn the_busiest_calls_are_allowed_without_a_look_at_their_arguments() {
    for jail in every_jail() {
        for syscall in [Sysno::read, Sysno::write, Sysno::futex, Sysno::mmap, Sysno::brk] {
            let answer = bpf::trace(&jail.program, &call(syscall, &[]));
            assert_eq!(answer, (libc::SECCOMP_RET_ALLOW, false), "{syscall}");
        }
    }
}

#[test]
fn no_call_that_is_always_allowed_has_its_arguments_read() {
    let table = Table::built_in().unwrap();
    for rule in table.base.syscalls.iter().filter(|rule| rule.is_unconditional()) {
        for jail in every_jail() {
            let answer = bpf::trace(&jail.program, &call(rule.syscall, &[]));
            assert_eq!(answer, (libc::SECCOMP_RET_ALLOW, false), "{}", rule.text);
        }
    }
}

/// Every jail pays for each instruction.
#[test]
fn the_filter_stays_short() {
    let longest = every_jail().iter().map(|jail| jail.program.len()).max().unwrap();
    assert!(longest <= 450, "{longest} instructions");
}

#[test]
fn a_filter_too_long_for_short_jumps_still_agrees() {
    let rules: Vec<_> = (0..300).map(|n| format!("\"ioctl if arg1 == {}\"", 2 * n)).collect();
    let jail = Jail::of_profile(&format!("syscalls = [{}]", rules.join(", ")), &[]);
    for request in 0..600 {
        let answer = jail.answer(&call(Sysno::ioctl, &[0, request]));
        assert_eq!(answer == libc::SECCOMP_RET_ALLOW, request % 2 == 0, "{request}");
    }
    for number in 0..1024 {
        assert_agrees(&jail, &Call { arch: Call::NATIVE_ARCH, number, args: [0; 6] });
    }
}
