//! The commands of an assignment, which are written as for a shell.

/// Shell built-ins, which `exec` can't start.
const BUILT_IN: [&str; 9] =
    ["cd", "command", "eval", "exec", "exit", "export", "set", "ulimit", "."];

pub fn argv(command: &str, arguments: &[String]) -> Vec<String> {
    // With `exec`, a crash is reported as a signal and not as the shell's status 139.
    let is_simple = !command.trim().contains([';', '&', '|', '\n', '(', '`']);
    let exec = if is_simple && first_word(command).is_some() { "exec " } else { "" };
    let rest = if arguments.is_empty() { "" } else { " \"$@\"" };
    let script = format!("{exec}{}{rest}", command.trim());
    ["sh".into(), "-c".into(), script, "sh".into()].into_iter().chain(arguments.to_vec()).collect()
}

/// The program that the command starts with, where that is plain to see.
pub fn first_word(command: &str) -> Option<&str> {
    let is_plain = |word: &&str| word.chars().all(|c| c.is_alphanumeric() || "/._+-".contains(c));
    command.split_whitespace().next().filter(is_plain).filter(|word| !BUILT_IN.contains(word))
}
