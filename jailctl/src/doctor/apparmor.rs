//! AppArmor: a container's profile, and Ubuntu's restriction of user namespaces with its cure.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use jaild_protocol::client::{Engine, quoted_path};
use jaild_protocol::{Refusal, cures};

use super::check::Check;
use super::kernel_files::{read, sysctl};
use super::process::is_root;

const RESTRICTION: &str = "kernel.apparmor_restrict_unprivileged_userns";
const PROFILE: &str = include_str!("../../../packaging/apparmor");
const PACKAGED_JAILD: &str = "/usr/sbin/jaild";
const PACKAGED_PROFILE: &str = "/usr/share/jaild/apparmor";

/// What AppArmor does to a jaild that is started from here.
pub enum Effect {
    None,
    /// It inherits this profile.
    Confined(String),
    /// It may make a user namespace, and gets no powers in it.
    Restricted,
    /// As `Restricted` for other programs, but jaild has this profile of its own.
    Lifted(String),
}

impl Effect {
    pub fn find() -> Self {
        let own = label("self").unwrap_or_default();
        if let Some(profile) = own.strip_suffix(" (enforce)") {
            Self::Confined(profile.into())
        } else if is_root() || own != "unconfined" || !is_restricted() {
            Self::None
        } else {
            profile_of_jaild().map_or(Self::Restricted, Self::Lifted)
        }
    }

    /// `trial_passed` says whether this user has just made namespaces, and mounts in them.
    pub fn check(&self, trial_passed: bool) -> Check {
        let check = Check::named("apparmor");
        let cure = format!("{}.", cures::MOUNTS_FORBIDDEN);
        match self {
            Self::Confined(name) if trial_passed => {
                check.warning(format!("Jobs would inherit the profile {name}."), cure)
            }
            Self::Confined(name) => {
                check.problem(format!("This process is confined by the profile {name}."), cure)
            }
            Self::Restricted if !trial_passed => check.problem(
                format!(
                    "{RESTRICTION} is 1, so this user can make a user namespace but gets no powers \
                     in it."
                ),
                format!("Use a jaild that runs as root. {}", how_to_lift()),
            ),
            Self::Lifted(name) => check.ok(format!(
                "The profile {name} gives user namespaces to jaild, and so to all who can run it."
            )),
            _ if is_restricted() => {
                check.ok(format!("{RESTRICTION} is 1, but this user is exempt."))
            }
            _ => check.ok("No profile or restriction is in the way."),
        }
    }
}

fn is_restricted() -> bool {
    sysctl(RESTRICTION).as_deref() == Some("1")
}

fn label(process: &str) -> Option<String> {
    read(format!("/proc/{process}/attr/apparmor/current"))
}

/// Only root may list the profiles, so this starts jaild and sees which one it gets.
fn profile_of_jaild() -> Option<String> {
    let mut jaild = Command::new(Engine::find_jaild().ok()?);
    let mut child = jaild.arg("--version").stdout(Stdio::piped()).spawn().ok()?;
    // Its output shows that the exec is complete. The label stays until it is reaped.
    let output = child.stdout.take().map(std::io::read_to_string);
    let found = output.and_then(|_| label(&child.id().to_string()));
    child.wait().ok()?;
    Some(found?.strip_suffix(" (unconfined)")?.to_owned())
}

fn how_to_lift() -> String {
    let (jaild, name) = match real_jaild().and_then(|path| Ok((profile_name(&path)?, path))) {
        Ok((name, path)) => (path, name),
        Err(refusal) => return format!("No profile can be made, since {}.", refusal.message),
    };
    let file = format!("/etc/apparmor.d/{name}");
    let install = if jaild == Path::new(PACKAGED_JAILD) && Path::new(PACKAGED_PROFILE).exists() {
        format!("sudo ln -sf {PACKAGED_PROFILE} {file}")
    } else {
        format!("jailctl doctor --apparmor-profile | sudo tee {file}")
    };
    format!(
        "Or run `{install}` and then `sudo apparmor_parser -r {file}`, which lifts the restriction \
         for everyone who can run {}.",
        quoted_path(&jaild)
    )
}

/// The profile for the jaild that jailctl would start.
pub fn profile() -> Result<String, Refusal> {
    let jaild = real_jaild()?;
    let heading = |name: &str, path: &Path| format!("profile {name} \"{}\"", path.display());
    let packaged = heading("jaild", Path::new(PACKAGED_JAILD));
    Ok(PROFILE.replace(&packaged, &heading(&profile_name(&jaild)?, &jaild)))
}

/// A profile attaches to the file that links lead to.
fn real_jaild() -> Result<PathBuf, Refusal> {
    let found = Engine::find_jaild()?;
    found.canonicalize().map_err(|error| Refusal::host(format!("{}: {error}", quoted_path(&found))))
}

/// Root loads the profile, so its path must hold nothing that AppArmor reads as a pattern or a rule.
fn profile_name(jaild: &Path) -> Result<String, Refusal> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "/._+- ".contains(letter);
    let Some(path) = jaild.to_str().filter(|path| path.chars().all(is_plain)) else {
        return Err(Refusal::host(format!(
            "the path {} has a character that is special to AppArmor: move jaild's programs to a \
             path of letters, digits, spaces and . _ + -",
            quoted_path(jaild)
        )));
    };
    let rest = if path == PACKAGED_JAILD { "" } else { path };
    Ok(format!("jaild{}", rest.replace(|letter: char| !letter.is_ascii_alphanumeric(), ".")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_plain_path_has_a_name_and_no_other_does() {
        let name = |path| profile_name(Path::new(path)).ok();
        assert_eq!(name(PACKAGED_JAILD).unwrap(), "jaild");
        assert_eq!(name("/home/zoë k/bin/jaild").unwrap(), "jaild.home.zo..k.bin.jaild");
        for path in ["/**/jaild", "/a\" {}/jaild", "/{a,b}/jaild", "/@{HOME}/jaild", "/a\n/jaild"] {
            assert_eq!(name(path), None, "{path}");
        }
    }
}
