//! Finds the public type of a Java source, whatever its comments and strings say.

/// The name of the first top-level type that is declared `public`.
pub fn public_type(source: &str) -> Option<&str> {
    let mut tokens = Tokens(source);
    let (mut depth, mut is_public) = (0usize, false);
    while let Some(token) = tokens.next() {
        match token {
            "{" | "(" => depth += 1,
            "}" | ")" => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            "public" => is_public = true,
            "class" | "interface" | "enum" | "record" if is_public => {
                return tokens.next().filter(|name| name.starts_with(is_word));
            }
            _ => {}
        }
        // An annotation's arguments may come between the modifiers, but no whole declaration.
        is_public &= depth > 0 || !matches!(token, ";" | "}");
    }
    None
}

/// The parts of the name of the package that a source is in.
pub fn package(source: &str) -> Vec<&str> {
    let mut tokens = Tokens(source);
    if tokens.next() != Some("package") {
        return Vec::new();
    }
    tokens.take_while(|token| *token != ";").filter(|token| *token != ".").collect()
}

/// Words and single marks, without comments and literals.
struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        const SKIPPED: [(&str, &str); 5] =
            [("//", "\n"), ("/*", "*/"), ("\"\"\"", "\"\"\""), ("\"", "\""), ("'", "'")];
        loop {
            let text = self.0.trim_start();
            if let Some((open, close)) = SKIPPED.iter().find(|(open, _)| text.starts_with(open)) {
                self.0 = after(&text[open.len()..], close, open == close)?;
                continue;
            }
            let word = text.find(|c| !is_word(c)).unwrap_or(text.len());
            let token;
            (token, self.0) = text.split_at(word.max(text.chars().next()?.len_utf8()));
            return Some(token);
        }
    }
}

fn after<'a>(text: &'a str, close: &str, has_escapes: bool) -> Option<&'a str> {
    let mut rest = text.chars();
    loop {
        if let Some(after) = rest.as_str().strip_prefix(close) {
            return Some(after);
        }
        if rest.next()? == '\\' && has_escapes {
            rest.next();
        }
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$') || !(c.is_ascii() || c.is_whitespace())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_real_top_level_declaration_counts() {
        for (source, name) in [
            ("// public class No\n/* public class No */ public final class Yes<T> {}", Some("Yes")),
            (
                r#"class A { String s = "\" } public class No"; char c = '}'; } public enum Yes {}"#,
                Some("Yes"),
            ),
            ("class A { String s = \"\"\"\n \" } public class No \"\"\"; }", None),
            ("class A { public class Inner {} public static void main() {} } class B {}", None),
            ("@A(B.class) public @C({1, 2}) record Été(int x) {}", Some("Été")),
            ("public void main() {} class Helper {}", None),
            ("package a.record; public/**/@interface\nYes {}", Some("Yes")),
        ] {
            assert_eq!(public_type(source), name, "{source}");
        }
    }

    proptest! {
        #[test]
        fn a_name_is_always_a_plain_file_name(source in r#"(public |class |[/*"'\\{}é.\n])*"#) {
            prop_assert!(public_type(&source).is_none_or(|name| name.chars().all(is_word)));
        }
    }
}
