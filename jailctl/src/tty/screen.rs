//! Lets a job draw on the user's terminal, and do nothing else to it.
//!
//! Only listed sequences pass, and each is written anew from its parsed parts, so that no terminal
//! can read it differently. None of them makes a terminal answer. What they turn on is recorded, so
//! that it can be turned off.

use std::collections::{BTreeMap, BTreeSet};

use anstyle_parse::{Params, Parser, Perform};

/// Sequences that move the cursor, or erase, insert, scroll or repeat.
const DRAWING: &[u8] = b"@ABCDEFGHIJKLMPSXZ`abdef";
/// Private modes: the alternate screens, in the order to leave them.
const SCREENS: [u16; 3] = [1049, 1047, 47];
/// Reverse video, wrapping, a blinking cursor, a visible cursor, and synchronized output.
const LOOKS: [u16; 5] = [5, 7, 12, 25, 2026];
const ON_BY_DEFAULT: [u16; 2] = [7, 25];
/// Cursor keys, and bracketed paste.
const KEYS: [u16; 2] = [1, 2004];
const MOUSE: [u16; 7] = [9, 1000, 1002, 1003, 1005, 1006, 1015];

#[derive(Default)]
pub struct Screen {
    parser: Parser,
    state: State,
}

/// What stays on until it is turned off, in the order to do so.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Setting {
    /// An index into [`SCREENS`].
    Screen(usize),
    ScrollRegion,
    Mode(u16),
    Insert,
    Keypad,
    CursorShape,
    /// The character set that `(` or `)` chooses.
    Charset(char),
    Shift,
    Style,
}

#[derive(Default)]
struct State {
    text: String,
    /// The byte before the one that is being parsed, and the last character that was passed on.
    previous_byte: u8,
    previous_char: char,
    /// What the job has turned on, with the sequence that does so.
    wanted: BTreeMap<Setting, String>,
    /// What the terminal may have on. Restoring the cursor turns some settings on again, so only a
    /// screen ever leaves this set before the end.
    touched: BTreeSet<Setting>,
    /// The terminal is raw, and what it types goes to the job.
    has_keyboard: bool,
    /// The main screen's last line is unfinished.
    is_mid_line: bool,
}

impl Screen {
    /// What to show for a piece of the job's output.
    pub fn filter(&mut self, bytes: &[u8]) -> String {
        for &byte in bytes {
            self.parser.advance(&mut self.state, byte);
            self.state.previous_byte = byte;
        }
        std::mem::take(&mut self.state.text)
    }

    /// What turns the job's settings off.
    pub fn undo(&mut self) -> String {
        self.state.has_keyboard = false;
        self.state.undo(|_| true);
        std::mem::take(&mut self.state.text)
    }

    /// What turns every setting off, for when the record of them can't be read.
    pub fn undo_unknown() -> String {
        use Setting::*;
        let modes = [&LOOKS[..], &KEYS, &MOUSE].concat().into_iter().map(Mode);
        let others = [Screen(0), ScrollRegion, Insert, Keypad, CursorShape, Shift, Style];
        let mut screen = Self::default();
        screen.state.touched = modes.chain(others).chain(['(', ')'].map(Charset)).collect();
        screen.undo()
    }

    /// What turns them on again.
    pub fn redo(&mut self, has_keyboard: bool) -> String {
        let state = &mut self.state;
        state.has_keyboard = has_keyboard;
        for (setting, sequence) in state.wanted.clone() {
            // Entering a screen twice would lose the cursor's place on the main one.
            if !(matches!(setting, Setting::Screen(_)) && state.touched.contains(&setting)) {
                state.turn_on(setting, sequence);
            }
        }
        std::mem::take(&mut state.text)
    }

    pub fn is_mid_line(&self) -> bool {
        self.state.is_mid_line
    }

    pub fn is_alternate(&self) -> bool {
        self.state.is_alternate()
    }

    pub fn may_report_mouse(&self) -> bool {
        MOUSE.iter().any(|mode| self.state.touched.contains(&Setting::Mode(*mode)))
    }
}

impl Setting {
    /// Whether it changes what the terminal types.
    fn is_for_input(self) -> bool {
        match self {
            Self::Mode(mode) => !LOOKS.contains(&mode),
            other => other == Self::Keypad,
        }
    }

    fn off(self) -> String {
        match self {
            Self::Screen(index) => format!("\x1b[?{}l", SCREENS[index]),
            Self::ScrollRegion => "\x1b[r".into(),
            Self::Mode(mode) if ON_BY_DEFAULT.contains(&mode) => format!("\x1b[?{mode}h"),
            Self::Mode(mode) => format!("\x1b[?{mode}l"),
            Self::Insert => "\x1b[4l".into(),
            Self::Keypad => "\x1b>".into(),
            Self::CursorShape => "\x1b[0 q".into(),
            Self::Charset(slot) => format!("\x1b{slot}B"),
            Self::Shift => "\x0f".into(),
            Self::Style => "\x1b[0m".into(),
        }
    }
}

impl State {
    fn is_alternate(&self) -> bool {
        matches!(self.wanted.keys().next(), Some(Setting::Screen(_)))
    }

    fn turn_on(&mut self, setting: Setting, sequence: String) {
        // Unless jailctl reads the keyboard, the user's shell would get the mouse's reports.
        if self.has_keyboard || !setting.is_for_input() {
            self.text += &sequence;
            self.touched.insert(setting);
        }
        self.wanted.insert(setting, sequence);
    }

    fn turn_off(&mut self, setting: Setting) {
        self.wanted.remove(&setting);
        // Leaving a screen that was not entered would move the cursor.
        if !matches!(setting, Setting::Screen(_)) || self.touched.remove(&setting) {
            self.text += &setting.off();
        }
    }

    fn switch(&mut self, setting: Setting, is_on: bool, sequence: String) {
        if is_on { self.turn_on(setting, sequence) } else { self.turn_off(setting) }
    }

    fn undo(&mut self, applies: impl Fn(&Setting) -> bool) {
        for setting in self.touched.clone().into_iter().filter(applies) {
            self.touched.remove(&setting);
            match setting {
                // This one moves the cursor.
                Setting::ScrollRegion => self.text += &format!("\x1b7{}\x1b8", setting.off()),
                _ => self.text += &setting.off(),
            }
        }
    }

    /// Stands in for a reset, which would also clear the user's own settings.
    fn reset(&mut self, applies: impl Fn(&Setting) -> bool) {
        self.wanted.retain(|setting, _| !applies(setting));
        self.undo(applies);
    }

    fn private_mode(&mut self, mode: u16, action: char) {
        let sequence = format!("\x1b[?{mode}{action}");
        if let Some(index) = SCREENS.iter().position(|screen| *screen == mode) {
            self.switch(Setting::Screen(index), action == 'h', sequence);
        } else if [&LOOKS[..], &KEYS, &MOUSE].iter().any(|modes| modes.contains(&mode)) {
            let is_unusual = (action == 'h') != ON_BY_DEFAULT.contains(&mode);
            self.switch(Setting::Mode(mode), is_unusual, sequence);
        }
    }

    fn push(&mut self, c: char) {
        self.text.push(c);
        self.previous_char = c;
    }

    fn set_mid_line(&mut self, is_mid_line: bool) {
        if !self.is_alternate() {
            self.is_mid_line = is_mid_line;
        }
    }
}

impl Perform for State {
    fn print(&mut self, c: char) {
        if !c.is_control() {
            self.push(c);
            self.set_mid_line(true);
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            // A terminal that is not raw would add a carriage return.
            b'\n' if !self.has_keyboard && self.previous_char != '\r' => self.text += "\x1bD",
            b'\x07'..=b'\r' => self.push(byte.into()),
            b'\x0e' | b'\x0f' => self.switch(Setting::Shift, byte == b'\x0e', "\x0e".into()),
            _ => {}
        }
        if byte == b'\n' {
            self.set_mid_line(false);
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], is_cut: bool, action: u8) {
        if is_cut {
            return;
        }
        let join = |parts: &[u16]| Vec::from_iter(parts.iter().map(u16::to_string)).join(":");
        let numbers = match self.previous_byte {
            b'[' => String::new(),
            _ => Vec::from_iter(params.iter().map(join)).join(";"),
        };
        let sequence = format!("\x1b[{numbers}{}", char::from(action));
        let mut each = params.iter().flatten().copied();
        let is_default = numbers.bytes().all(|byte| b"0;".contains(&byte));
        match (intermediates, action) {
            // This one erases the user's scrollback.
            (b"", b'J') if each.any(|number| number > 2) => {}
            (b"", _) if DRAWING.contains(&action) => self.text += &sequence,
            // With more numbers, these track the mouse or set margins.
            (b"", b'T') if params.len() == 1 => self.text += &sequence,
            (b"", b's' | b'u') if numbers.is_empty() => self.text += &sequence,
            (b"", b'm') => self.turn_on(Setting::Style, sequence),
            (b"", b'r') => self.switch(Setting::ScrollRegion, !is_default, sequence),
            (b"", b'h' | b'l') if numbers == "4" => {
                self.switch(Setting::Insert, action == b'h', sequence);
            }
            (b"?", b'h' | b'l') => each.for_each(|mode| self.private_mode(mode, action.into())),
            (b" ", b'q') => {
                self.switch(Setting::CursorShape, !is_default, format!("\x1b[{numbers} q"));
            }
            (b"!", b'p') => self.reset(|setting| !matches!(setting, Setting::Screen(_))),
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _is_cut: bool, action: u8) {
        match (intermediates, action) {
            (b"", b'7' | b'8' | b'D' | b'E' | b'M') => self.text.extend(['\x1b', action.into()]),
            (b"", b'=' | b'>') => self.switch(Setting::Keypad, action == b'=', "\x1b=".into()),
            (&[slot @ (b'(' | b')')], b'0' | b'B') => {
                let slot = char::from(slot);
                self.switch(Setting::Charset(slot), action == b'0', format!("\x1b{slot}0"));
            }
            (b"", b'c') => {
                self.reset(|_| true);
                self.text += "\x1b[H\x1b[2J";
                self.is_mid_line = false;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn with_keyboard() -> Screen {
        let mut screen = Screen::default();
        screen.redo(true);
        screen
    }

    #[test]
    fn drawing_passes_as_it_is() {
        let drawing = "é漢\r\n\x08\x07\x1b[H\x1b[2J\x1b[3;7H\x1b[m\x1b[0;1;38;5;200m\x1b[4:3m\x1b(0q\
                       \x1b[9b\x1b(B\x1b7\x1b[2;9r\x1bM\n\x1b[2T\x1b8\x1b[?1049h\x1b[?25l\x1b[5 q\x1b=";
        assert_eq!(with_keyboard().filter(drawing.as_bytes()), drawing);
    }

    #[test]
    fn what_reaches_beyond_the_screen_is_dropped() {
        for code in [
            "\x1b]52;c;aGk=\x07",
            "\x1b]0;title\x1b\\",
            "\x1bP$q\"p\x1b\\",
            "\x1b_Gi=1\x1b\\\x1b^a\x1b\\\x1bXa\x1b\\",
            "\x1b[21t\x1b[8;1;1t\x1b[6n\x1b[?6n\x1b[c\x1b[>c\x1b[>q\x1b[?1$p\x1b[x\x1bZ\x05",
            "\x1b[5i\x1b[3J\x1b[3g\x1b[>1u\x1b[?u\x1b[>4;2m\x1b[?4m\x1b[1;1;1;1;1T\x1b[12l\x1b%@",
            "\x1b[?2l\x1b[?3h\x1b[?1004h\x1b[?2048h\x1b[?66585h\x1b[?1049l\u{9b}\u{9d}\u{90}\x7f",
        ] {
            assert_eq!(with_keyboard().filter(format!("a{code}b").as_bytes()), "ab", "{code:?}");
        }
    }

    #[test]
    fn settings_are_undone_and_redone() {
        let mut screen = with_keyboard();
        screen.filter(b"\x1b[?25l\x1b[31m\x1b[?1049;1000h\x1b[2;5rtext");
        assert_eq!(screen.undo(), "\x1b[?1049l\x1b7\x1b[r\x1b8\x1b[?25h\x1b[?1000l\x1b[0m");
        assert_eq!((screen.undo().as_str(), screen.is_mid_line()), ("", false));
        assert_eq!(screen.redo(false), "\x1b[?1049h\x1b[2;5r\x1b[?25l\x1b[31m");
        assert_eq!(screen.filter(b"\x1b[?2004h\r\na\n"), "\r\na\x1bD");
        assert!(screen.redo(true).ends_with("\x1b[?1000h\x1b[?2004h\x1b[31m"));
    }

    proptest! {
        #[test]
        fn no_split_lets_a_string_or_a_query_through(
            bytes in vec(prop_oneof![
                any::<u8>(),
                proptest::sample::select(b"\x1b\x1b\x1b[[[]P_?;:0126hlmnct \x07\\\xc2\x9b".to_vec()),
            ], 0..200),
            size in 1usize..5,
        ) {
            let mut screen = with_keyboard();
            let text: String = bytes.chunks(size).map(|piece| screen.filter(piece)).collect();
            prop_assert_eq!(&text, &with_keyboard().filter(&bytes));
            prop_assert!(text.chars().all(|c| !c.is_control() || matches!(c, '\x07'..='\x0f' | '\x1b')));
            for sequence in text.split('\x1b').skip(1) {
                let action = sequence.strip_prefix('[').map(|rest| rest.chars().find(|c| *c >= '@'));
                let is_harmless = match action {
                    Some(action) => action.is_some_and(|it| !"cintxy".contains(it)),
                    None => sequence.starts_with(['7', '8', 'D', 'E', 'M', '=', '>', '(', ')']),
                };
                prop_assert!(is_harmless, "{sequence:?}");
            }
        }
    }
}
