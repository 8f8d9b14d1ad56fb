//! Loading profiles, as far as that needs no host.

use jaild_policy::{Policy, Source};
use jaild_protocol::ProfileInfo;

fn load(text: &str) -> Result<ProfileInfo, String> {
    let own = [Source::new("own.toml", text)];
    let policy = Policy::load(&own, &|_| Ok(())).map_err(|error| error.to_string())?;
    Ok(policy.describe_profiles().into_iter().find(|profile| profile.name == "own").unwrap())
}

#[test]
fn what_would_undo_the_jail_or_do_nothing_is_refused_at_its_line() {
    let many: Vec<_> = (0..4200).map(|n| format!("'ioctl if arg1 == {n}'")).collect();
    for (mistake, words) in [
        ("syscalls = ['bpf if arg0 == 1']", "undo the jail"),
        ("syscalls = ['clone3']", "undo the jail"),
        ("syscalls = ['socket']", "vsock"),
        ("syscalls = ['socket if arg0 != 2 and arg1 == 1']", "vsock"),
        ("syscalls = ['ptrace']", "comes with 'debug'"),
        ("syscalls = ['clone']", "'threads' or 'spawn'"),
        ("syscalls = ['ioctl if arg6 == 1']", "arg0 to arg5"),
        ("syscalls = ['ioctl if arg1 == TIOCSTI']", "unknown constant"),
        ("syscalls = ['ioctl if arg1 & 1 == 2']", "never holds"),
        (&format!("syscalls = [{}]", many.join(",")), "give fewer"),
        ("capabilities = ['network']", "needs 'ip-sockets'"),
        ("optional = ['spawn']\ncapabilities = ['spawn']", "keep one"),
        ("without = ['spawn']\ncapabilities = ['spawn']", "keep one"),
        ("read = ['opt']", "absolute"),
        ("read = ['/opt/../run']", "without '..'"),
        ("read = ['//']", "own settings"),
        ("read = ['/etc/.']", "own settings"),
        ("read = ['/etc/passwd']", "own version"),
        ("execute = ['//tmp/x']", "/tmp is never shown"),
        ("read = ['/dev/sda']", "/dev is never shown"),
        ("write = ['/opt']", "unknown key"),
        ("warm = false", "a table with `command`"),
        ("warm.commands = []", "unknown key"),
        ("warm.command = ['{tool}']", "write the word itself"),
        ("warm.command = ['']", "can't be empty"),
        ("warm.loader = [\"a\\u0000\"]", "NUL"),
        ("warm.loader = ['{ruby_loader}']", "the only one is {python_loader}"),
        ("warm.loader = []", "needs a `loader`"),
        ("warm = { command = [], env = ['TZ'] }", "no `command`"),
        ("warm.env = ['TZ=UTC']", "a name alone"),
        ("extends = 'own'", "cycle"),
        ("extends\u{a0}= 'strict'", "U+00A0"),
        ("extends = “strict”", "U+201C"),
    ] {
        let error = load(&format!("about = 'é'\r\n{mistake}")).unwrap_err();
        assert!(error.starts_with("own.toml:2:") && error.contains(words), "{mistake}: {error}");
    }
}

#[test]
fn a_profile_does_not_repeat_its_parents_promise() {
    let profile = load("extends = 'strict'\ncapabilities = ['spawn']").unwrap();
    assert_eq!(profile.about, "Based on 'strict'.");
}

#[test]
fn any_line_ending_will_do() {
    for ending in ["\n", "\r\n", "\r"] {
        let text = ["# Mine", "capabilities = ['spawn']", "about = 'A'"].join(ending);
        assert_eq!(load(&text).unwrap().capabilities, ["spawn"]);
    }
}

#[test]
fn paths_are_made_plain() {
    let profile = load("read = ['//opt/./a//b/']").unwrap();
    assert!(profile.read.contains(&"/opt/a/b".into()), "{profile:?}");
}

#[test]
fn a_warm_table_changes_only_the_keys_that_it_gives() {
    let own = [
        ("venv.toml", "[warm]\ncommand = ['/opt/venv/bin/python']"),
        ("child.toml", "extends = 'venv'\n[warm]\nenv = ['TZ']"),
        ("off.toml", "extends = 'venv'\n[warm]\ncommand = []"),
        ("still-off.toml", "extends = 'off'"),
    ];
    let own = own.map(|(path, text)| Source::new(path, text));
    let profiles = Policy::load(&own, &|_| Ok(())).unwrap().profiles;
    let warm = |name| profiles.iter().find(|profile| profile.name == name).unwrap().warm.clone();
    let (shipped, child) = (warm("default").unwrap(), warm("child").unwrap());
    assert_eq!(shipped.command[0], "python3");
    assert!(shipped.loader[1].contains("recvmsg"));
    assert_eq!(warm("strict").as_ref(), Some(&shipped));
    assert_eq!(child.command, ["/opt/venv/bin/python"]);
    assert_eq!(child.loader, shipped.loader);
    assert_eq!(child.env, ["TZ"]);
    assert_eq!((warm("off"), warm("still-off")), (None, None));
}

#[test]
fn the_digest_follows_the_settings_and_not_the_wording() {
    let digest = |text| load(text).unwrap().digest;
    assert_eq!(digest("extends = 'default'"), digest("about = 'Ours'\nextends = 'default' # a"));
    for changed in ["extends = 'strict'", "extends = 'default'\nwarm.env = ['TZ']"] {
        assert_ne!(digest("extends = 'default'"), digest(changed));
    }
}
