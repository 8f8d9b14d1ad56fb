//! What a notebook's cell means for the submission, before anything runs.

/// The cell magics whose cell is Python.
const PYTHON_MAGICS: [&str; 4] = ["time", "timeit", "capture", "prun"];

/// What a `%%writefile` cell saves.
pub struct WrittenFile<'a> {
    pub name: &'a str,
    pub text: &'a str,
    /// The text is appended to the file.
    pub is_added: bool,
}

pub fn written_file(cell: &str) -> Option<WrittenFile<'_>> {
    let ("writefile" | "file", rest, text) = cell_magic(cell)? else { return None };
    let (is_added, name) = match first_word(rest) {
        ("-a" | "--append", name) => (true, name),
        _ => (false, rest),
    };
    let name = name.trim().trim_matches(['"', '\'']);
    // Colab's notebooks start in /content.
    Some(WrittenFile { name: name.strip_prefix("/content/").unwrap_or(name), text, is_added })
}

/// Whether it is more than comments, magics and commands. Those alone only serve `%%writefile`.
pub fn has_python(cell: &str) -> bool {
    let is_python = |line: &str| {
        line.starts_with("%time ")
            || !(line.is_empty()
                || line.starts_with(['#', '%', '!'])
                || line.starts_with("pip install "))
    };
    cell_magic(cell).is_none_or(|(name, ..)| PYTHON_MAGICS.contains(&name))
        && cell.replace("\\\n", " ").lines().map(str::trim).any(is_python)
}

/// `#grade` on a line of its own, alone or with a remark in brackets. Below the top of the cell,
/// it must be spelt just so.
pub fn is_marked(cell: &str) -> bool {
    let is_remark = |rest: &str| {
        let is_in = |[open, close]: [char; 2]| rest.starts_with(open) && rest.ends_with(close);
        rest.is_empty() || is_in(['(', ')']) || is_in(['[', ']'])
    };
    // `#grade(x)` and `#grade[0]` are code that was commented out.
    let is_marker = |comment: &str| {
        let (word, rest) = first_word(comment.trim_end());
        word == "grade" && is_remark(rest)
            || comment.strip_prefix("grade(").is_some_and(|rest| is_words(rest.trim_end()))
    };
    let mut lines = cell.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('%'));
    let first = lines.next().and_then(|line| line.trim().strip_prefix('#'));
    first.is_some_and(|comment| is_marker(&comment.trim().to_lowercase()))
        || lines.filter_map(|line| line.strip_prefix('#')).any(is_marker)
}

/// Whether a remark's text, up to its closing bracket, is several words and no list of arguments.
fn is_words(rest: &str) -> bool {
    let is_prose =
        |text: &str| text.contains(' ') && !text.contains([',', '=', '"', '(', '[', '+']);
    rest.strip_suffix(')').is_some_and(is_prose)
}

/// The name, arguments and body of the `%%magic` that follows the cell's opening comments.
fn cell_magic(cell: &str) -> Option<(&str, &str, &str)> {
    let mut rest = cell.trim_start();
    while rest.starts_with('#') {
        rest = rest.split_once('\n')?.1.trim_start();
    }
    let (first, body) = rest.split_once('\n').unwrap_or((rest, ""));
    let (name, arguments) = first_word(first.strip_prefix("%%")?);
    Some((name, arguments, body))
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once([' ', '\t']).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_marker_marks_a_cell() {
        for cell in [
            "#grade",
            "\n# Grade \nx",
            "#grade (keep)\nx",
            "#grade [do not edit]",
            "#grade(write your code here)",
            "%%time\n#grade",
            "x\n#grade (keep)",
        ] {
            assert!(is_marked(cell), "{cell}");
        }
        for cell in [
            "#grades",
            "#grade distribution of the class",
            "#grade (a) and (b) by hand",
            "#grade: A",
            "#grade = 0",
            "#grade(essay)",
            "#grade(a, b)",
            "#grade[0]",
            "x = '#grade'",
            "x\n# grade",
        ] {
            assert!(!is_marked(cell), "{cell}");
        }
    }
}
