//! Turns a notebook's cell into plain Python, without IPython's magics and shell lines.

/// Magics that only measure or quieten the Python that they are given.
const TRANSPARENT: &[&str] = &["time", "timeit", "capture", "prun"];
/// Statements that work only in IPython, though no `%` or `!` marks them.
const UNMARKED: &[&str] = &["pip install ", "pip3 install ", "conda install ", "get_ipython()."];

/// Appends whole lines to `script`.
pub fn append_python(cell: &str, script: &mut String) {
    let mut lines = cell.lines().skip_while(|line| line.trim().is_empty()).peekable();
    // IPython forgives a cell that is indented as a whole.
    let margin = lines.peek().map_or("", |first| split_indent(first).0);
    let mut lines = lines.map(|line| line.strip_prefix(margin).unwrap_or(line));
    let is_bare = |at| !cell[..at].ends_with(|c: char| c.is_alphanumeric() || "_.".contains(c));
    if cell.match_indices("display(").any(|(at, _)| is_bare(at)) {
        script.push_str("display = globals().get('display', print)\n");
    }
    let mut scanner = Scanner::default();
    while let Some(line) = lines.next() {
        let (indent, statement) = split_indent(line);
        let rewritten = match statement.strip_prefix("%%") {
            _ if !scanner.is_between_statements() => None,
            Some(magic) if !TRANSPARENT.contains(&first_word(magic).0) => return,
            _ => rewrite(statement),
        };
        match rewritten {
            None => script.push_str(scanner.scan(line)),
            Some(Rewritten::Python(code)) => script.extend([indent, scanner.scan(&code)]),
            Some(Rewritten::Dropped(stand_in)) => {
                // A block can't be empty, but nothing may come before a `__future__` import.
                let is_needed = stand_in.is_empty() && !indent.is_empty();
                script.extend([indent, if is_needed { "pass" } else { &stand_in }]);
                let mut last = line;
                while last.ends_with('\\') {
                    last = lines.next().unwrap_or_default();
                }
            }
        }
        script.push('\n');
    }
}

/// What a `%%writefile` cell saves.
pub struct WrittenFile<'a> {
    pub name: &'a str,
    pub text: &'a str,
    /// The text is appended to the file.
    pub is_added: bool,
}

pub fn written_file(cell: &str) -> Option<WrittenFile<'_>> {
    let (first, text) = cell.trim_start().split_once('\n')?;
    let ("writefile" | "file", rest) = first_word(first.strip_prefix("%%")?) else { return None };
    let (is_added, name) = match first_word(rest) {
        ("-a" | "--append", name) => (true, name),
        _ => (false, rest),
    };
    let name = name.trim().trim_matches(['"', '\'']);
    // Colab's notebooks start in /content.
    Some(WrittenFile { name: name.strip_prefix("/content/").unwrap_or(name), text, is_added })
}

enum Rewritten {
    Python(String),
    /// The statement is removed. The string replaces it, and may be empty.
    Dropped(String),
}

/// `None` for plain Python.
fn rewrite(statement: &str) -> Option<Rewritten> {
    let is_target = |c: char| c.is_alphanumeric() || "_.,()[] \t".contains(c);
    let (target, value) = match statement.split_once('=') {
        Some((target, value))
            if target.chars().all(is_target) && value.trim_start().starts_with(['%', '!']) =>
        {
            let is_open = target.matches(['(', '[']).count() > target.matches([')', ']']).count();
            if is_open {
                return None;
            }
            (format!("{target}= "), value.trim_start())
        }
        _ => (String::new(), statement),
    };
    if let Some(("time", code)) = value.strip_prefix('%').map(first_word) {
        if !code.is_empty() && !code.starts_with(['%', '!']) {
            return Some(Rewritten::Python(target + code));
        }
    }
    let is_name = |c: char| c.is_alphanumeric() || "_.*?".contains(c);
    let asks_for_help = value.trim_end().ends_with('?') && value.trim_end().chars().all(is_name);
    let is_magic = value.starts_with(['%', '!', '?'])
        || asks_for_help
        || UNMARKED.iter().any(|start| value.starts_with(start)) && is_whole(value);
    is_magic.then(|| Rewritten::Dropped(if target.is_empty() { target } else { target + "[]" }))
}

fn is_whole(statement: &str) -> bool {
    let mut scanner = Scanner::default();
    scanner.scan(statement);
    scanner.depth == 0 && scanner.quote.is_none()
}

fn split_indent(line: &str) -> (&str, &str) {
    line.split_at(line.len() - line.trim_start_matches([' ', '\t']).len())
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once([' ', '\t']).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Follows strings and brackets, inside which a line may well start with `%` or `!=`.
#[derive(Default)]
struct Scanner {
    quote: Option<&'static str>,
    depth: usize,
    is_continued: bool,
}

impl Scanner {
    fn is_between_statements(&self) -> bool {
        self.quote.is_none() && self.depth == 0 && !self.is_continued
    }

    fn scan<'a>(&mut self, line: &'a str) -> &'a str {
        self.is_continued = false;
        let mut rest = line.as_bytes();
        while let Some(&byte) = rest.first() {
            let starts = |quote: &&str| rest.starts_with(quote.as_bytes());
            let mut length = 1;
            match (self.quote, byte) {
                (_, b'\\') => (self.is_continued, length) = (rest.len() == 1, 2),
                (Some(quote), _) if starts(&quote) => (self.quote, length) = (None, quote.len()),
                (None, b'#') => break,
                (None, b'(' | b'[' | b'{') => self.depth += 1,
                (None, b')' | b']' | b'}') => self.depth = self.depth.saturating_sub(1),
                (None, b'"' | b'\'') => {
                    self.quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(starts);
                    length = self.quote.map_or(1, str::len);
                }
                _ => {}
            }
            rest = rest.get(length..).unwrap_or_default();
        }
        self.quote = self.quote.filter(|quote| quote.len() == 3 || self.is_continued);
        line
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn python(cell: &str) -> String {
        let mut script = String::new();
        append_python(cell, &mut script);
        script
    }

    #[test]
    fn magics_leave_valid_python() {
        for (cell, expected) in [
            ("%matplotlib inline\n!echo it's \\\n  long\nx = 1", "\n\nx = 1\n"),
            ("if x:\n    !ls", "if x:\n    pass\n"),
            ("names = !ls\ny = %time f(1,\n % 2)", "names = []\ny = f(1,\n % 2)\n"),
            ("%%time\nx = 1", "\nx = 1\n"),
            ("%%bash\nls -l", ""),
            ("len?\npip install numpy", "\n\n"),
            ("  x = 1\n  y = 2", "x = 1\ny = 2\n"),
        ] {
            assert_eq!(python(cell), expected, "{cell}");
        }
    }

    /// Statements with lines that only look like magics.
    const PYTHON: &[&str] = &[
        "x = (7\n% 2)\n",
        "x = [a\n!= b]\n",
        "x = 7 \\\n% 2\n",
        "s = '''it's\n%%bash\n!ls \\'''\nwhy?\n'''\n",
        "s = \"(\\\"\" # it's ( why?\n",
        "x %= 2\n",
        "x != 2\n",
        "#why?\n",
    ];

    proptest! {
        #[test]
        fn python_stays_and_the_magics_between_go(
            pieces in prop::collection::vec((prop::sample::select(PYTHON), "[%!][a-z ('\"]{0,5}"), 0..6),
        ) {
            let cell: String = pieces.iter().flat_map(|(code, magic)| [code, &**magic, "\n"]).collect();
            let expected: String = pieces.iter().flat_map(|(code, _)| [code, "\n"]).collect();
            prop_assert_eq!(python(&cell), expected);
        }
    }
}
