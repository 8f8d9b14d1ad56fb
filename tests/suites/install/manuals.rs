//! Man pages, completions and the sample config keep up with the programs.

use std::process::Command;

use jaild_tests::*;

const JAILD_PAGE: &str = include_str!("../../../docs/man/jaild.8");
const CONFIG_PAGE: &str = include_str!("../../../docs/man/jaild.toml.5");
const SAMPLE_CONFIG: &str = include_str!("../../../systemd/jaild.toml");
const ADMINISTRATION: &str = include_str!("../../../docs/administration.md");

fn call(program: &str, args: &[&str]) -> Run {
    execute(Command::new(binary(program)).args(args))
}

fn check(config: &str) -> Run {
    call("jaild", &["--check", "--config", &Folder::default().write("jaild.toml", config)])
}

fn words(text: &str) -> Vec<String> {
    let is_part = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let text = text.replace("\\-", "-").replace("\\fB", " ");
    text.split(|c| !is_part(c)).filter(|word| !word.is_empty()).map(String::from).collect()
}

/// The long options that a `--help` lists.
fn flags(help: &Run) -> Vec<String> {
    let text = help.exits(0).out();
    let entries = text.lines().filter(|line| line.trim_start().starts_with('-'));
    let flags: Vec<_> =
        entries.filter_map(|line| words(line).into_iter().find(|w| w.starts_with("--"))).collect();
    help.check(flags.contains(&"--help".into()), "a list of options");
    flags
}

fn subcommands() -> Vec<String> {
    let help = call("jailctl", &["--help"]).out();
    let list = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let names: Vec<_> = list.lines().map(|line| words(line).remove(0)).collect();
    assert!(names.contains(&"run".into()), "{help}");
    names.into_iter().filter(|name| name != "help").collect()
}

/// The keys that the daemon offers in place of an unknown one.
fn config_keys() -> Vec<String> {
    let run = check("no_such_key = 1");
    let error = run.exits(71).err();
    let offered = error.split_once("expected one of").expect(&error).1.lines().next().unwrap();
    let keys: Vec<_> = offered.split('`').skip(1).step_by(2).map(String::from).collect();
    run.check(keys.contains(&"slots".into()), "a list of keys");
    keys
}

#[track_caller]
fn assert_names(place: &str, text: &str, names: &[String]) {
    let found = words(text);
    let missing: Vec<_> = names.iter().filter(|name| !found.contains(name)).collect();
    assert!(missing.is_empty(), "{place} lacks {missing:?}");
}

fn ceilings(daemon: &Daemon) -> Value {
    let run = execute(daemon.jailctl().args(["status", "--json"]));
    serde_json::from_slice::<Value>(&run.exits(0).stdout).unwrap()["ceilings"].take()
}

/// The sample's settings, with their `#` taken off.
fn uncommented_sample() -> Vec<&'static str> {
    let settings = SAMPLE_CONFIG.lines().filter(|line| !line.starts_with("# "));
    settings.map(|line| line.trim_start_matches('#')).collect()
}

#[test]
fn the_daemons_page_names_every_option() {
    assert_names("jaild.8", JAILD_PAGE, &flags(&call("jaild", &["--help"])));
}

#[test]
fn every_key_and_ceiling_has_an_entry_wherever_the_config_is_explained() {
    let mut keys = config_keys();
    let ceilings = ceilings(Daemon::shared());
    let limits = ceilings.as_object().unwrap().keys();
    keys.extend(limits.map(|key| key.trim_end_matches("_ms").replace('_', "-")));
    let entries = |text: &str, start: &str| {
        text.lines().filter(|line| line.starts_with(start)).collect::<Vec<_>>().join("\n")
    };
    assert_names(
        "jaild.toml.5",
        &(entries(CONFIG_PAGE, ".B") + &entries(CONFIG_PAGE, ".RB")),
        &keys,
    );
    assert_names("administration.md", &entries(ADMINISTRATION, "| `"), &keys);
    assert_names("the sample", &uncommented_sample().join("\n"), &keys);
}

#[test]
fn the_sample_config_is_valid_uncommented_and_shows_the_built_in_ceilings() {
    check(SAMPLE_CONFIG).exits(0);
    let profiles = Folder::default();
    let config = uncommented_sample().join("\n");
    check(&config.replace("/etc/jaild/profiles", &profiles.path(""))).exits(0);
    let table = &config[config.find("[ceiling]").unwrap()..];
    assert_eq!(ceilings(&Daemon::start(table)), ceilings(Daemon::shared()));
}

#[test]
fn every_subcommand_has_a_page_with_its_options() {
    let folder = Folder::default();
    call("jailctl", &["man", &folder.path("new/man1")]).exits(0);
    let page = |name: &str| String::from_utf8(folder.read(&format!("new/man1/{name}.1"))).unwrap();
    for name in subcommands() {
        let title = format!("jailctl-{name}");
        assert_names(&title, &page(&title), &flags(&call("jailctl", &[&name, "--help"])));
        assert!(page(&title).contains(".SH EXAMPLES\n.nf\n"), "{title} has no examples");
        assert_names("jailctl.1", &page("jailctl"), &[title]);
    }
    assert!(page("jailctl-run").contains(".SH EXAMPLES\n.nf\njailctl run "));
}

#[test]
fn the_options_that_all_subcommands_share_stand_apart_from_their_own() {
    for name in subcommands() {
        let help = call("jailctl", &[&name, "-h"]).exits(0).out();
        let shared = help.split("\n\n").find(|part| part.starts_with("Where jobs run:"));
        let entries = shared.expect(&help).lines().skip(1);
        let listed: Vec<_> = entries.map(|line| words(line).remove(0)).collect();
        assert_eq!(listed, ["--socket", "--server", "--retry-for"], "{help}");
    }
}

#[test]
fn a_folder_that_cant_be_made_is_named() {
    let file = Folder::made_by("touch file");
    call("jailctl", &["man", &file.path("file")]).exits(71).complains(&file.path("file"));
}

#[test]
fn bash_completes_subcommands_and_options() {
    let complete = |typed: &str| {
        let script = format!(
            r#"source <("$0" completions bash); COMP_WORDS=(jailctl {typed})
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _jailctl jailctl "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        execute(Command::new("bash").args(["-c", &script, &binary("jailctl")]))
    };
    complete("sta").prints("status\n");
    complete("run --mem").prints("--memory\n");
}

#[test]
fn other_shells_get_every_subcommand_and_an_unknown_one_gets_the_list() {
    for shell in ["zsh", "Fish"] {
        let script = call("jailctl", &["completions", shell]).exits(0).out();
        assert_names(shell, &script, &subcommands());
    }
    call("jailctl", &["completions", "csh"]).exits(71).complains("bash").prints("");
}
