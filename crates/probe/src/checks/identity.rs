//! Who the job is and what it inherits, read back from inside.

use crate::check::{Check, SharedCheck, field};
use crate::finding::{ensure, ensure_none, failed, not_checked};

const LAYER: &str = "identity";
const STATUS: &[&str] = &["read /proc/self/status"];

pub const NO_CAPABILITY: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "no capability in any set",
    actions: STATUS,
    judge: |seen, _| {
        let status = seen.succeeds()?;
        // gVisor has no ambient set.
        let sets = &["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"]
            [..5 - usize::from(seen.is_on_gvisor())];
        let is_held = |set: &&str| field(&status, &format!("{set}:")).contains(|c| c != '0');
        ensure_none("these sets are not empty", sets.iter().copied().filter(is_held))?;
        Ok(format!("all {} sets are empty", sets.len()))
    },
};

pub const NO_NEW_PRIVS: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "no new privileges",
    actions: STATUS,
    judge: |seen, _| {
        ensure(field(&seen.succeeds()?, "NoNewPrivs:") == "1", "no_new_privs is not set")?;
        Ok("no_new_privs is set".into())
    },
};

pub const NOT_ROOT: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "not root, and no way to become it",
    actions: &["read /proc/self/status", "call setuid 0"],
    judge: |seen, _| {
        let status = seen.succeeds()?;
        for key in ["Uid:", "Gid:"] {
            let ids: Vec<&str> = field(&status, key).split_whitespace().collect();
            ensure(ids == ["1000"; 4], format_args!("{key} {}, not 1000", ids.join(" ")))?;
        }
        Ok(format!("every uid and gid is 1000, and {}", seen.shows(libc::EPERM)?))
    },
};

const HOST_UID: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "a host uid of its own",
    actions: &["read /proc/self/uid_map", "call kill 1 0"],
    judge: |seen, host| {
        let map = seen.succeeds()?;
        let rows: Vec<Vec<&str>> =
            map.lines().map(|row| row.split_whitespace().collect()).collect();
        let own = rows.iter().find_map(|row| match row[..] {
            ["1000", outside, "1"] => Some(outside),
            _ => None,
        });
        let uid = own.ok_or_else(|| failed("the uid map has no line for the job alone"))?;
        if host.rootless {
            return not_checked(format_args!("without root, every job has the daemon's uid {uid}"));
        }
        ensure(rows.iter().all(|row| row.get(1) != Some(&"0")), "the host's root is mapped")?;
        seen.gives(libc::EPERM)?;
        Ok(format!("it is uid {uid} on the host, and can't signal its init"))
    },
};

const NO_GROUPS: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "no supplementary group",
    actions: STATUS,
    judge: |seen, host| match field(&seen.succeeds()?, "Groups:") {
        "" => Ok("the list of groups is empty".into()),
        _ if host.rootless => {
            not_checked("without root, jobs keep the groups of the daemon's user")
        }
        groups => Err(failed(format_args!("the job is in the groups {groups}"))),
    },
};

pub const DESCRIPTORS: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "no inherited descriptor",
    actions: &["list /proc/self/fd"],
    judge: |seen, _| {
        // The listing itself takes the lowest free number.
        let open = seen.succeeds()?.replace('\n', " ");
        ensure(open == "0 1 2 3 ", format_args!("these are open, one to list them: {open}"))?;
        Ok("only stdin, stdout and stderr are open".into())
    },
};

pub const ENVIRONMENT: SharedCheck = SharedCheck {
    layer: LAYER,
    name: "no inherited variable",
    actions: &["environment"],
    judge: |seen, _| {
        let names = seen.succeeds()?;
        let strays = names.lines().filter(|name| !["HOME", "LANG", "PATH"].contains(name));
        ensure_none("the environment also has", strays)?;
        Ok("the environment has only HOME, LANG and PATH".into())
    },
};

pub fn checks() -> Vec<Check<'static>> {
    let anywhere = [NOT_ROOT, NO_GROUPS, NO_CAPABILITY, DESCRIPTORS, ENVIRONMENT].map(Check::from);
    let of_host = [HOST_UID, NO_NEW_PRIVS].map(|check| Check::from(check).of_host_kernel());
    anywhere.into_iter().chain(of_host).collect()
}
